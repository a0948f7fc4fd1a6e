# The module on a local AWS stack. up.sh applies it, with AWS_ENDPOINT_URL set.

terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}

variable "name" {
  type = string
}

variable "architecture" {
  type = string
}

provider "aws" {
  region                  = "us-east-1"
  access_key              = "test"
  secret_key              = "test"
  s3_use_path_style       = true
  skip_metadata_api_check = true
}

module "auditlake" {
  source = "../infra"

  name         = var.name
  architecture = var.architecture
  settings = {
    AUDITLAKE_MESSAGES           = "all"
    AUDITLAKE_EXECUTION_IDENTITY = "true"
  }

  # A local stack speaks plain HTTP.
  require_tls = false
  # The provider creates alarms over CloudWatch's CBOR protocol, which moto lacks.
  alarms = false
}

output "auditlake" {
  value = module.auditlake
}
