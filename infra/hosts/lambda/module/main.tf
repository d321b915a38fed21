terraform {
  required_version = ">= 1.6"

  required_providers {
    aws = {
      source = "registry.terraform.io/hashicorp/aws"
      # For invoked_via_function_url.
      version = ">= 6.29"
    }
  }
}

resource "aws_lambda_function" "this" {
  function_name                  = var.name
  role                           = aws_iam_role.this.arn
  filename                       = var.package
  handler                        = "index.handler"
  runtime                        = "nodejs24.x"
  architectures                  = ["arm64"]
  memory_size                    = var.memory_mb
  reserved_concurrent_executions = var.reserved_concurrency
  tags                           = var.tags

  # No API server waits longer.
  timeout = 30

  # Secrets are not among these, because they would be read back into the state.
  environment {
    variables = {
      POSTERN_SECRETS_ID   = aws_secretsmanager_secret.this.arn
      POSTERN_FACTS_BUCKET = aws_s3_bucket.facts.bucket
      POSTERN_METRICS      = var.metrics_namespace
    }
  }

  # The function's lines are JSON already, and embedded metrics must not be wrapped in more.
  logging_config {
    log_format = "Text"
    log_group  = aws_cloudwatch_log_group.this.name
  }

  # Code that arrived without its webhooks could refuse every write, so only `postern deploy` changes it.
  lifecycle {
    ignore_changes = [filename, source_code_hash]
  }

  depends_on = [aws_iam_role_policy.this]
}

# An API server cannot sign its calls, so the URL is open, and the function checks each cluster's token.
resource "aws_lambda_function_url" "this" {
  function_name      = aws_lambda_function.this.function_name
  authorization_type = "NONE"
}

resource "aws_lambda_permission" "url" {
  statement_id           = "url"
  function_name          = aws_lambda_function.this.function_name
  action                 = "lambda:InvokeFunctionUrl"
  principal              = "*"
  function_url_auth_type = "NONE"
}

# Only through the URL: whoever invokes the function directly writes the event, and its source address with it.
resource "aws_lambda_permission" "invoke" {
  statement_id             = "invoke-through-url"
  function_name            = aws_lambda_function.this.function_name
  action                   = "lambda:InvokeFunction"
  principal                = "*"
  invoked_via_function_url = true
}

resource "aws_cloudwatch_log_group" "this" {
  name              = "/aws/lambda/${var.name}"
  retention_in_days = var.log_retention_days
  tags              = var.tags
}

# The first `postern deploy` gives it a value.
resource "aws_secretsmanager_secret" "this" {
  name_prefix = "${var.name}-"
  description = "Variables of the Lambda function ${var.name}, as a JSON object"
  tags        = var.tags
}
