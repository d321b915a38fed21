import { DEFAULT_ENDPOINT, type Config, type EndpointOptions } from "../../shared/admission/config.ts";
import { Failure } from "../base/failure.ts";
import { didYouMean } from "../base/suggestions.ts";

export interface Endpoint extends Partial<EndpointOptions> {
  name: string;
}

/** In the order of a rollout. */
export function endpointsOf({ endpoints, url }: Config): Endpoint[] {
  if (!endpoints) return [{ name: DEFAULT_ENDPOINT, url }];
  return Object.entries(endpoints).map(([name, options]) => ({ ...options, name }));
}

export function requireEndpoint(config: Config, name: string): Endpoint {
  const endpoint = endpointsOf(config).find((one) => one.name === name);
  if (!endpoint) throw new Failure(unknownEndpoint(config, name));
  return endpoint;
}

function unknownEndpoint(config: Config, name: string): string {
  const names = endpointsOf(config).map((one) => one.name);
  return `the config has no endpoint "${name}"${didYouMean(name, names) || `; it has ${names.join(", ")}`}`;
}

export function* findEndpointMistakes(config: Config): Iterable<string> {
  if (config.url !== undefined && config.endpoints) yield "url: give either it or endpoints, not both";
  const endpoints = endpointsOf(config);
  const addressOf = ({ url }: Endpoint): string | undefined => url?.replace(/\/+$/, "");
  for (const endpoint of endpoints) {
    const first = endpoints.find((one) => addressOf(one) === addressOf(endpoint));
    if (first !== endpoint) yield `endpoints.${endpoint.name}.url: "${first?.name}" has the same one`;
    if (endpoint.function !== undefined && endpoint.host !== "lambda")
      yield `endpoints.${endpoint.name}.function: is only for host: "lambda"`;
  }
  for (const [name, { endpoint, standby, url }] of Object.entries(config.clusters)) {
    if (endpoint === undefined && endpoints.length > 1)
      yield `clusters.${name}.endpoint: is required, because the config has several`;
    if (endpoint !== undefined && !endpoints.some((one) => one.name === endpoint))
      yield `clusters.${name}.endpoint: ${unknownEndpoint(config, endpoint)}`;
    if (standby !== undefined) {
      const spare = endpoints.find((one) => one.name === standby);
      if (!spare) yield `clusters.${name}.standby: ${unknownEndpoint(config, standby)}`;
      else if (standby === (endpoint ?? endpoints[0]?.name) || addressOf(spare) === addressOf({ name, url }))
        yield `clusters.${name}.standby: must be another endpoint than the cluster's own`;
    }
    if (!config.endpoints && (url ?? config.url) === undefined)
      yield `url: is required, here or in clusters.${name}`;
  }
}
