# A whole deployment. The account and the region come from the usual AWS settings.

module "auditlake" {
  source = "./.."

  name           = "auditlake"
  retention_days = 30
}

output "query_url" {
  value = module.auditlake.query_url
}

output "ingest_url" {
  value = module.auditlake.ingest_url
}

output "store" {
  value = module.auditlake.store
}

output "policy_arns" {
  value = module.auditlake.policy_arns
}
