variable "name" {
  description = "Starts the name of every resource. Each deployment in an account needs its own."
  type        = string
  default     = "auditlake"

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{0,30}[a-z0-9]$", var.name))
    error_message = "The name must be 2 to 32 lower-case letters, digits and hyphens, start with a letter and not end with a hyphen."
  }
}

variable "retention_days" {
  description = "How long records are kept. It sets the ledger's policy, the lifecycle rules and the range of the Glue tables."
  type        = number
  default     = 30

  validation {
    condition     = var.retention_days >= 1 && var.retention_days <= local.longest_days && floor(var.retention_days) == var.retention_days
    error_message = "The retention must be a whole number of days, from 1 to ${local.longest_days}."
  }
}

variable "settings" {
  description = "More AUDITLAKE_* variables for the functions, such as AUDITLAKE_MESSAGES."
  type        = map(string)
  default     = {}

  validation {
    condition     = alltrue([for name in keys(var.settings) : startswith(name, "AUDITLAKE_")])
    error_message = "Every setting must start with AUDITLAKE_."
  }
  validation {
    condition     = !anytrue([for name in keys(var.settings) : can(regex("^AUDITLAKE_(STORE|RETENTION|KEY|READ_TOKEN|WRITE_TOKEN)(_|$)", name))])
    error_message = "The module sets the store, the retention and the secrets itself: use retention_days and secret_arns."
  }
}

variable "secret_arns" {
  description = "Your own SSM parameters or Secrets Manager secrets, under key, read_token or write_token. The module generates the others."
  type        = map(string)
  default     = {}

  validation {
    condition     = length(setsubtract(keys(var.secret_arns), ["key", "read_token", "write_token"])) == 0
    error_message = "The secrets are key, read_token and write_token."
  }
  validation {
    condition     = alltrue([for arn in values(var.secret_arns) : can(regex("^arn:[^:]+:(ssm|secretsmanager):", arn))])
    error_message = "Each secret must be the full ARN of an SSM parameter or a Secrets Manager secret."
  }
}

variable "zip_folder" {
  description = "Where query.zip, ingest.zip and maintain.zip are. The default is where `make lambda` writes them."
  type        = string
  default     = null
}

variable "architecture" {
  description = "What the zips were built for: x86_64 or arm64."
  type        = string
  default     = "x86_64"

  validation {
    condition     = contains(["x86_64", "arm64"], var.architecture)
    error_message = "The architecture must be x86_64 or arm64."
  }
}

variable "max_concurrency" {
  description = "The most instances of query, and of ingest, that run at once. -1 reserves nothing, which an account with a small Lambda quota needs."
  type        = number
  default     = 10

  validation {
    condition     = var.max_concurrency >= 1 || var.max_concurrency == -1
    error_message = "The concurrency limit must be at least 1, or -1 for none."
  }
}

variable "log_retention_days" {
  description = "How long CloudWatch keeps the functions' logs."
  type        = number
  default     = 30
}

variable "alarms" {
  description = "Whether to create the four CloudWatch alarms, which are most of what an idle deployment costs."
  type        = bool
  default     = true
}

variable "alarm_actions" {
  description = "ARNs, such as SNS topics, that the alarms notify."
  type        = list(string)
  default     = []
}

variable "require_tls" {
  description = "Whether the bucket refuses plain HTTP. Only a local stack, which has no certificate, should switch this off."
  type        = bool
  default     = true
}
