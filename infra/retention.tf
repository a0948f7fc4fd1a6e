# retention_days sets the ledger's policy and the lifecycle rules. The ledger keeps what a shorter policy hides for a week,
# so the rules must keep it too. A plan cannot refer to an earlier value of a variable, so each apply leaves in the policy's
# metadata its retention, the days of its rules, and when the retention last changed.

locals {
  policy_key = "${local.ledger_prefix}policy.json"
  policy = jsonencode({
    format      = 2
    retentionMs = var.retention_days * 24 * 60 * 60 * 1000
    by          = "terraform"
    managedBy   = "retention_days in Terraform"
  })

  # No ledger takes a longer retention.
  longest_days = 200 * 365
  # A ledger whose policy this module did not write may have had any retention.
  assumed_days = length(data.aws_s3_objects.ledger_root.keys) > 0 ? local.longest_days : var.retention_days
  last = merge(
    { retention = local.assumed_days, lifecycle = local.assumed_days, changed = "1970-01-01T00:00:00Z" },
    data.aws_s3_object.last_policy.metadata,
  )

  # The ledger's week, and a day for maintenance to take the policy up. Until that has passed, the rules do not shorten.
  hold           = "${8 * 24}h"
  holding        = timecmp(plantimestamp(), timeadd(local.last.changed, local.hold)) < 0
  lifecycle_days = max(var.retention_days, local.holding ? local.last.lifecycle : local.last.retention)
}

resource "aws_s3_object" "policy" {
  bucket       = aws_s3_bucket.this.id
  key          = local.policy_key
  content      = local.policy
  content_type = "application/json"
  etag         = md5(local.policy)

  metadata = {
    retention = var.retention_days
    lifecycle = local.lifecycle_days
    changed   = var.retention_days == tonumber(local.last.retention) ? local.last.changed : timestamp()
  }

  # An object takes only ten tags, and the provider may have more.
  override_provider {
    default_tags { tags = {} }
  }

  # The rules lengthen first, or they would remove rows that the policy retains.
  depends_on = [aws_s3_bucket_lifecycle_configuration.this]
}

data "aws_s3_objects" "ledger_root" {
  bucket    = aws_s3_bucket.this.id
  prefix    = local.ledger_prefix
  delimiter = "/"
}

data "aws_s3_object" "last_policy" {
  bucket = aws_s3_bucket.this.id
  key    = contains(data.aws_s3_objects.ledger_root.keys, local.policy_key) ? local.policy_key : aws_s3_object.no_policy.key
}

# Reading a missing object is an error, so this empty one is read while there is no policy.
resource "aws_s3_object" "no_policy" {
  bucket = aws_s3_bucket.this.id
  key    = "terraform/no-policy"

  override_provider {
    default_tags { tags = {} }
  }
}

check "lifecycle_rules_follow_the_retention" {
  assert {
    condition     = local.lifecycle_days == var.retention_days
    error_message = <<-TEXT
      retention_days is ${var.retention_days}. Any older records are hidden, and deleted a week after the change unless you restore it.
      The lifecycle rules stay at ${local.lifecycle_days} days until you apply again, 8 days or more after the change.
    TEXT
  }
}
