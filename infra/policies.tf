locals {
  ledger_arn = "${local.bucket_arn}/${local.ledger_prefix}"
  glue_arn   = "arn:${local.partition}:glue:${local.region}:${local.account}"

  read_ledger = [
    # Without an unconditional ListBucket, S3 answers 403 for a missing key, and 404 is how a reader finds the end of the log.
    { Effect = "Allow", Action = ["s3:ListBucket"], Resource = [local.bucket_arn] },
    { Effect = "Allow", Action = ["s3:GetObject"], Resource = ["${local.ledger_arn}*"] },
  ]

  # policy.json, history, summaries and aside are missing: only an operator or maintenance writes them.
  gateway_keys = concat(["ledger.json"], formatlist("%s/*", concat(["log", "inbox", "checkpoints", "manifests", "open", "admin", "rollups"], local.day_folders)))

  policies = {
    query = jsonencode({ Version = "2012-10-17", Statement = local.read_ledger })

    gateway = jsonencode({ Version = "2012-10-17", Statement = concat(local.read_ledger, [
      {
        Effect    = "Allow"
        Action    = ["s3:PutObject"]
        Resource  = formatlist("${local.ledger_arn}%s", local.gateway_keys)
        Condition = { Null = { "s3:if-none-match" = "false" } }
      },
      local.read_secret.key,
    ]) })

    maintenance = jsonencode({ Version = "2012-10-17", Statement = concat(local.read_ledger, [
      for header in ["s3:if-none-match", "s3:if-match"] : {
        Effect    = "Allow"
        Action    = ["s3:PutObject"]
        Resource  = ["${local.ledger_arn}*"]
        Condition = { Null = { (header) = "false" } }
      }], [
      { Effect = "Allow", Action = ["s3:DeleteObject"], Resource = ["${local.ledger_arn}*"] },
    ]) })

    analyst = jsonencode({ Version = "2012-10-17", Statement = concat(local.read_ledger, [
      { Effect = "Allow", Action = ["s3:GetBucketLocation"], Resource = [local.bucket_arn] },
      {
        Effect   = "Allow"
        Action   = ["s3:GetObject", "s3:PutObject", "s3:AbortMultipartUpload", "s3:ListMultipartUploadParts"]
        Resource = ["${local.bucket_arn}/${local.results_prefix}*"]
      },
      {
        Effect   = "Allow"
        Action   = ["glue:GetDatabase", "glue:GetDatabases", "glue:GetTable", "glue:GetTables", "glue:GetPartition", "glue:GetPartitions"]
        Resource = ["${local.glue_arn}:catalog", "${local.glue_arn}:database/${local.database}", "${local.glue_arn}:table/${local.database}/*"]
      },
      {
        Effect = "Allow"
        Action = [
          "athena:GetWorkGroup", "athena:StartQueryExecution", "athena:StopQueryExecution", "athena:ListQueryExecutions",
          "athena:GetQueryExecution", "athena:GetQueryResults", "athena:GetQueryResultsStream",
        ]
        Resource = [aws_athena_workgroup.this.arn]
      },
      # With the key, an analyst could test guesses against the pseudonyms. A denial outranks whatever else they hold.
      { Effect = "Deny", Action = ["ssm:*", "secretsmanager:*"], Resource = [local.secret_arns.key] },
      # Reading a parameter's folder would get round a denial of the parameter.
      { Effect = "Deny", Action = ["ssm:GetParametersByPath"], Resource = ["*"] },
    ]) })
  }
}

resource "aws_iam_policy" "this" {
  for_each = local.policies

  name   = "${var.name}-${each.key}"
  policy = each.value
}
