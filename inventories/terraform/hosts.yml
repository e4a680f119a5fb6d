---
# The hosts that `terraform apply` made. Any module with the outputs in docs/terraform.md will do.
plugin: terraform_outputs
folder: ../../terraform
