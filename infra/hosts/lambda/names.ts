/** The function of an endpoint that names none. */
export function functionNameOf(project: string, endpoint: string): string {
  return `postern-${project}-${endpoint}`;
}
