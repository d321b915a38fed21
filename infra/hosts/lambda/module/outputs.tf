output "url" {
  description = "The endpoint's url in postern.config.ts."
  value       = trimsuffix(aws_lambda_function_url.this.function_url, "/")
}

output "secret_arn" {
  description = "The JSON object of variables to which the handlers' own secrets can be added."
  value       = aws_secretsmanager_secret.this.arn
}

output "bucket" {
  description = "Where facts are kept."
  value       = aws_s3_bucket.facts.bucket
}

output "role_name" {
  description = "The function's role, for handlers that need more of AWS."
  value       = aws_iam_role.this.name
}

output "deploy_policy" {
  description = "An IAM policy with all that `postern deploy` and `postern rollback` need of AWS."
  value       = data.aws_iam_policy_document.deploy.json
}
