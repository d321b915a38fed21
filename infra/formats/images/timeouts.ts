import type { Policy } from "../../../shared/formats/common/policy.ts";
import type { Reading } from "../common/reading.ts";

const MAX_SECONDS = { mutator: 5, validator: 10 };

/**
 * Policies that verify images often ask for 30 s. Here that would be spent twice on pinning and once more on
 * verifying, where a request has 34 s in all.
 */
export function withImageTimeout(policy: Policy, reading: Reading): Policy {
  const { type, timeoutSeconds = 0 } = policy;
  if (timeoutSeconds <= MAX_SECONDS[type]) return policy;
  if (type === "validator")
    reading.report(
      "notice",
      ["spec"],
      `its timeout is cut to ${MAX_SECONDS.validator} s, to leave time for pinning`,
    );
  return { ...policy, timeoutSeconds: MAX_SECONDS[type] };
}
