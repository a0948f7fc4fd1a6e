locals {
  # A store failure is answered with status 503, which Lambda counts in Url5xxCount and not in Errors.
  failure_alarms = {
    query-errors    = { function = "query", metric = "Url5xxCount", period = 300 }
    ingest-errors   = { function = "ingest", metric = "Url5xxCount", period = 300 }
    maintain-failed = { function = "maintain", metric = "Errors", period = 3600 }
  }
}

resource "aws_cloudwatch_metric_alarm" "failure" {
  for_each = var.alarms ? local.failure_alarms : {}

  alarm_name          = "${var.name}-${each.key}"
  alarm_description   = "The cause is in the log group ${aws_cloudwatch_log_group.function[each.value.function].name}."
  namespace           = "AWS/Lambda"
  metric_name         = each.value.metric
  dimensions          = { FunctionName = aws_lambda_function.this[each.value.function].function_name }
  statistic           = "Sum"
  period              = each.value.period
  evaluation_periods  = 1
  comparison_operator = "GreaterThanOrEqualToThreshold"
  threshold           = 1
  treat_missing_data  = "notBreaching"
  alarm_actions       = var.alarm_actions
}

resource "aws_cloudwatch_metric_alarm" "maintain_stopped" {
  count = var.alarms ? 1 : 0

  alarm_name          = "${var.name}-maintain-stopped"
  alarm_description   = "Maintenance has not run for three hours."
  namespace           = "AWS/Lambda"
  metric_name         = "Invocations"
  dimensions          = { FunctionName = aws_lambda_function.this["maintain"].function_name }
  statistic           = "Sum"
  period              = 3600
  evaluation_periods  = 3
  comparison_operator = "LessThanThreshold"
  threshold           = 1
  treat_missing_data  = "breaching"
  alarm_actions       = var.alarm_actions
}
