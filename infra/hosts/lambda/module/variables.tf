variable "name" {
  description = "The function's name. `postern deploy` looks for postern-PROJECT-ENDPOINT, unless the endpoint names another."
  type        = string

  validation {
    condition     = can(regex("^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$", var.name))
    error_message = "A name is at most 64 letters, digits, hyphens and underscores."
  }
}

variable "package" {
  description = "The lambda.zip that `postern build` writes. It is only the first code: `postern deploy` publishes the rest."
  type        = string
}

variable "memory_mb" {
  description = "Lambda gives processor time in proportion to memory, and a whole core at 1,769 MB."
  type        = number
  default     = 1769
}

variable "reserved_concurrency" {
  description = "Instances that are kept from the account's other functions, and also the most that may run. -1 shares the account's pool."
  type        = number
  default     = -1
}

variable "metrics_namespace" {
  description = "The CloudWatch namespace of the metrics. An empty one turns them off."
  type        = string
  default     = "Postern"
}

variable "log_retention_days" {
  description = "How long CloudWatch keeps the log."
  type        = number
  default     = 30
}

variable "tags" {
  description = "Tags for every resource."
  type        = map(string)
  default     = {}
}
