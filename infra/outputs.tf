output "query_url" {
  description = "AUDITLAKE_URL for list, inspect, stats and serve, and the address of the web page."
  value       = aws_lambda_function_url.this["query"].function_url
}

output "ingest_url" {
  description = "AUDITLAKE_URL for ingest."
  value       = aws_lambda_function_url.this["ingest"].function_url
}

output "store" {
  description = "AUDITLAKE_STORE for commands that use the bucket directly."
  value       = local.store
}

output "secret_arns" {
  description = "Where key, read_token and write_token are kept."
  value       = local.secret_arns
}

output "policy_arns" {
  description = "The gateway, query, maintenance and analyst policies, to attach to your own roles and users."
  value       = { for name, policy in aws_iam_policy.this : name => policy.arn }
}

output "function_names" {
  description = "The names of the query, ingest and maintain functions."
  value       = { for name, function in aws_lambda_function.this : name => function.function_name }
}

output "athena" {
  description = "The Glue database and the Athena workgroup."
  value       = { database = aws_glue_catalog_database.this.name, workgroup = aws_athena_workgroup.this.name }
}
