locals {
  zip_folder = coalesce(var.zip_folder, "${path.module}/../dist")

  # 1,769 MB is one whole vCPU.
  functions = {
    query    = { policy = "query", secrets = ["read_token"], memory = 1769, timeout = 30, concurrency = var.max_concurrency }
    ingest   = { policy = "gateway", secrets = ["write_token", "key"], memory = 1024, timeout = 30, concurrency = var.max_concurrency }
    maintain = { policy = "maintenance", secrets = [], memory = 1769, timeout = 900, concurrency = min(1, var.max_concurrency) }
  }
  endpoints = toset(["query", "ingest"])
}

resource "aws_cloudwatch_log_group" "function" {
  for_each = local.functions

  name              = "/aws/lambda/${var.name}-${each.key}"
  retention_in_days = var.log_retention_days
}

resource "aws_iam_role" "function" {
  for_each = local.functions

  name = "${var.name}-${each.key}"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "lambda.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy_attachment" "function" {
  for_each = local.functions

  role       = aws_iam_role.function[each.key].name
  policy_arn = aws_iam_policy.this[each.value.policy].arn
}

resource "aws_iam_role_policy" "function" {
  for_each = local.functions

  name = "logs-and-secrets"
  role = aws_iam_role.function[each.key].name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = concat([for name in each.value.secrets : local.read_secret[name]], [{
      Effect   = "Allow"
      Action   = ["logs:CreateLogStream", "logs:PutLogEvents"]
      Resource = ["${aws_cloudwatch_log_group.function[each.key].arn}:*"]
    }])
  })
}

resource "aws_lambda_function" "this" {
  for_each = local.functions

  function_name                  = "${var.name}-${each.key}"
  role                           = aws_iam_role.function[each.key].arn
  runtime                        = "provided.al2023"
  handler                        = "bootstrap"
  architectures                  = [var.architecture]
  filename                       = "${local.zip_folder}/${each.key}.zip"
  source_code_hash               = filebase64sha256("${local.zip_folder}/${each.key}.zip")
  memory_size                    = each.value.memory
  timeout                        = each.value.timeout
  reserved_concurrent_executions = each.value.concurrency

  environment {
    variables = merge(
      var.settings,
      {
        AUDITLAKE_STORE = local.store
        # Go does not see Lambda's memory limit. Half is left for DuckDB and for peaks.
        GOMEMLIMIT = "${floor(each.value.memory / 2)}MiB"
      },
      { for name in each.value.secrets : "AUDITLAKE_${upper(name)}_ARN" => local.secret_arns[name] },
    )
  }

  depends_on = [aws_iam_role_policy.function, aws_iam_role_policy_attachment.function, aws_s3_object.policy]
}

# The functions check the bearer token themselves, so callers need no AWS credentials.
# For NONE the provider adds the lambda:InvokeFunctionUrl and lambda:InvokeFunction permissions.
resource "aws_lambda_function_url" "this" {
  for_each = local.endpoints

  function_name      = aws_lambda_function.this[each.key].function_name
  authorization_type = "NONE"
  invoke_mode        = "BUFFERED"
}

resource "aws_cloudwatch_event_rule" "maintain" {
  name                = "${var.name}-maintain"
  schedule_expression = "rate(1 hour)"
}

resource "aws_cloudwatch_event_target" "maintain" {
  rule = aws_cloudwatch_event_rule.maintain.name
  arn  = aws_lambda_function.this["maintain"].arn
}

resource "aws_lambda_permission" "maintain" {
  statement_id  = "Schedule"
  action        = "lambda:InvokeFunction"
  function_name = aws_lambda_function.this["maintain"].function_name
  principal     = "events.amazonaws.com"
  source_arn    = aws_cloudwatch_event_rule.maintain.arn
}
