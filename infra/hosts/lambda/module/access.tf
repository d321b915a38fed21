resource "aws_iam_role" "this" {
  name_prefix        = "${substr(var.name, 0, 37)}-"
  assume_role_policy = data.aws_iam_policy_document.assume.json
  tags               = var.tags
}

resource "aws_iam_role_policy" "this" {
  name   = "postern"
  role   = aws_iam_role.this.id
  policy = data.aws_iam_policy_document.function.json
}

data "aws_iam_policy_document" "assume" {
  statement {
    actions = ["sts:AssumeRole"]

    principals {
      type        = "Service"
      identifiers = ["lambda.amazonaws.com"]
    }
  }
}

data "aws_iam_policy_document" "function" {
  statement {
    actions   = ["logs:CreateLogStream", "logs:PutLogEvents"]
    resources = ["${aws_cloudwatch_log_group.this.arn}:*"]
  }

  statement {
    actions   = ["secretsmanager:GetSecretValue"]
    resources = [aws_secretsmanager_secret.this.arn]
  }

  statement {
    actions   = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
    resources = ["${aws_s3_bucket.facts.arn}/facts/*"]
  }

  # Without this, S3 answers for a key that is missing as for one that is forbidden.
  statement {
    actions   = ["s3:ListBucket"]
    resources = [aws_s3_bucket.facts.arn]
  }
}

data "aws_iam_policy_document" "deploy" {
  statement {
    actions   = ["lambda:GetFunctionConfiguration", "lambda:GetFunctionUrlConfig", "lambda:UpdateFunctionCode"]
    resources = [aws_lambda_function.this.arn]
  }

  statement {
    actions   = ["secretsmanager:GetSecretValue", "secretsmanager:PutSecretValue"]
    resources = [aws_secretsmanager_secret.this.arn]
  }
}
