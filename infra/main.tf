# An auditlake deployment: the bucket, three functions, their policies and the Glue tables.

terraform {
  # Ephemeral values and write-only arguments keep the secrets out of the state.
  required_version = ">= 1.11"

  required_providers {
    aws = {
      source = "registry.terraform.io/hashicorp/aws"
      # Early 6.x releases give a public Function URL only one of the two permissions that it needs.
      version = "~> 6.46"
    }
  }
}

data "aws_caller_identity" "current" {}
data "aws_partition" "current" {}
data "aws_region" "current" {}

locals {
  account   = data.aws_caller_identity.current.account_id
  partition = data.aws_partition.current.partition
  region    = data.aws_region.current.region
}
