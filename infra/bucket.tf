locals {
  bucket = "${var.name}-${local.account}-${local.region}"
  # Spelled out, so that a plan shows the policies in full.
  bucket_arn = "arn:${local.partition}:s3:::${local.bucket}"

  ledger_prefix  = "ledger/"
  results_prefix = "athena/"
  store          = "s3://${aws_s3_bucket.this.bucket}/${trimsuffix(local.ledger_prefix, "/")}"

  # A day's file is never created before that day begins, and S3 rounds expiry up to
  # midnight, so these outlive their last row.
  day_folders = ["activity", "executions", "progress", "decisions", "erased"]
  # These hold rows dated up to a day ahead, and a log object is needed for as long as
  # the commits of up to thirteen hours after it. Admin records and rollups wait in open/ until they are published.
  working_folders = concat(["log", "aside"], [for folder in local.day_folders : "open/${folder}"])

  # What is not named here is kept: ledger.json, policy.json, checkpoints, manifests, history, admin, rollups and summaries.
  expiry_days = merge(
    { for folder in local.day_folders : "${local.ledger_prefix}${folder}/" => local.lifecycle_days },
    { for folder in local.working_folders : "${local.ledger_prefix}${folder}/" => local.lifecycle_days + 3 },
    # A batch waits in the inbox for a second or so.
    { "${local.ledger_prefix}inbox/" = 1 },
    # Query results copy rows to where neither retention nor erasure looks.
    { (local.results_prefix) = 1 },
  )
}

# Versioning stays off: erasure overwrites objects, and old versions would keep the erased rows.
resource "aws_s3_bucket" "this" {
  bucket = local.bucket

  # A destroy stops at a bucket that holds records, and so stops before it deletes their key.
  depends_on = [aws_ssm_parameter.secret]
}

resource "aws_s3_bucket_public_access_block" "this" {
  bucket                  = aws_s3_bucket.this.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_ownership_controls" "this" {
  bucket = aws_s3_bucket.this.id

  rule {
    object_ownership = "BucketOwnerEnforced"
  }
}

resource "aws_s3_bucket_server_side_encryption_configuration" "this" {
  bucket = aws_s3_bucket.this.id

  rule {
    apply_server_side_encryption_by_default {
      sse_algorithm = "AES256"
    }
  }
}

resource "aws_s3_bucket_policy" "this" {
  count = var.require_tls ? 1 : 0

  bucket = aws_s3_bucket.this.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Sid       = "OnlyTLS"
      Effect    = "Deny"
      Principal = "*"
      Action    = "s3:*"
      Resource  = [local.bucket_arn, "${local.bucket_arn}/*"]
      Condition = { Bool = { "aws:SecureTransport" = "false" } }
    }]
  })

  # S3 refuses two changes to a bucket's access settings at once.
  depends_on = [aws_s3_bucket_public_access_block.this]
}

resource "aws_s3_bucket_lifecycle_configuration" "this" {
  bucket = aws_s3_bucket.this.id

  dynamic "rule" {
    for_each = local.expiry_days

    content {
      id     = "expire-${replace(trimsuffix(trimprefix(rule.key, local.ledger_prefix), "/"), "/", "-")}"
      status = "Enabled"

      filter {
        prefix = rule.key
      }
      expiration {
        days = rule.value
      }
      abort_incomplete_multipart_upload {
        days_after_initiation = 1
      }
    }
  }
}
