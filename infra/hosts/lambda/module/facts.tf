resource "aws_s3_bucket" "facts" {
  bucket_prefix = "postern-facts-"
  tags          = var.tags

  # It holds only copies, which `postern sync` makes again.
  force_destroy = true
}

resource "aws_s3_bucket_public_access_block" "facts" {
  bucket                  = aws_s3_bucket.facts.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

# `sync` writes again whatever is in use, well within this.
resource "aws_s3_bucket_lifecycle_configuration" "facts" {
  bucket = aws_s3_bucket.facts.id

  rule {
    id     = "expire"
    status = "Enabled"

    filter {}

    expiration {
      days = 2
    }
  }
}
