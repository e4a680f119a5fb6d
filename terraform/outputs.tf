# The inventory reads these two, from this module or any other. docs/terraform.md describes them.

output "jobkit_hosts" {
  description = "Each host's groups and Ansible variables."
  value = {
    for name, host in aws_instance.host : name => {
      groups = [local.hosts[name].group]
      variables = merge(
        {
          ansible_host    = name == "head" ? aws_eip.control.public_ip : host.public_ip
          cluster_address = host.private_ip
          # A host's key is learnt at first contact, under its id, because addresses are reused.
          ansible_ssh_extra_args = "-o StrictHostKeyChecking=accept-new -o HostKeyAlias=${host.id}"
        },
        name != "nas" ? {} : {
          nfs_server_device = "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_${replace(aws_volume_attachment.shared.volume_id, "-", "")}"
        },
      )
    }
  }
}

output "jobkit_variables" {
  description = "Ansible variables for all hosts."
  value = {
    ansible_user                  = var.ssh_user
    cluster_public_address        = aws_eip.control.public_ip
    cluster_pod_subnet            = var.pod_subnet
    nvidia_docker_install_driver  = true
    preflight_wait_for_first_boot = true
  }
}
