# Secrets are drawn by AWS and written straight to SSM. No plan, state or function environment holds them.

locals {
  generated_secrets = setsubtract(["key", "read_token", "write_token"], keys(var.secret_arns))
  secret_arns       = merge({ for name, parameter in aws_ssm_parameter.secret : name => parameter.arn }, var.secret_arns)

  read_secret = { for name, arn in local.secret_arns : name => {
    Effect   = "Allow"
    Action   = [split(":", arn)[2] == "ssm" ? "ssm:GetParameter" : "secretsmanager:GetSecretValue"]
    Resource = [arn]
  } }
}

ephemeral "aws_secretsmanager_random_password" "hex" {
  for_each = local.generated_secrets

  password_length     = each.key == "key" ? 96 : 64
  exclude_characters  = "ghijklmnopqrstuvwxyz"
  exclude_punctuation = true
  exclude_uppercase   = true
}

resource "aws_ssm_parameter" "secret" {
  for_each = local.generated_secrets

  name = "/${var.name}/${each.key}"
  type = "SecureString"
  # A key is its 32-digit id, a colon and 64 digits. A token is too short to match.
  value_wo = replace(ephemeral.aws_secretsmanager_random_password.hex[each.key].random_password, "/^(.{32})(.{64})$/", "$1:$2")
  # The version never changes, so a later apply leaves a rotated value alone.
  value_wo_version = 1
}
