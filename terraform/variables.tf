variable "name" {
  description = "Names and tags everything, so that one account can hold several clusters."
  type        = string
  default     = "jobkit"
}

variable "region" {
  description = "The AWS region."
  type        = string
}

variable "availability_zone" {
  description = "One that offers the GPU hosts' types. All hosts share it, because they share a subnet."
  type        = string
}

variable "ssh_public_key" {
  description = "The operator's key, as the text of a .pub file."
  type        = string
}

variable "operator_networks" {
  description = "These reach every host over SSH, and all that users reach."
  type        = set(string)

  validation {
    condition     = length(var.operator_networks) > 0 && alltrue([for network in var.operator_networks : try(cidrnetmask(network) != "0.0.0.0", false)])
    error_message = "Name at least one IPv4 network, as in 203.0.113.7/32, and not the whole internet."
  }
}

variable "user_networks" {
  description = "These reach the API server and the registry."
  type        = set(string)
  default     = []

  validation {
    condition     = alltrue([for network in var.user_networks : try(cidrnetmask(network) != "0.0.0.0", false)])
    error_message = "Name IPv4 networks, as in 203.0.113.0/24, and not the whole internet."
  }
}

variable "outbound_networks" {
  description = "What hosts and jobs may reach. Only the GPU driver's install needs the internet."
  type        = set(string)
  default     = ["0.0.0.0/0"]
}

variable "gpu_pools" {
  description = "Each pool's hosts are called POOL-1, POOL-2 and so on."
  type = map(object({
    instance_type = string
    count         = number
    disk_gib      = optional(number, 200)
    ami           = optional(string)
  }))
  default = { gpu = { instance_type = "g6.2xlarge", count = 2 } }

  validation {
    condition     = alltrue([for name in keys(var.gpu_pools) : can(regex("^[a-z][a-z0-9-]{0,40}$", name))])
    error_message = "A pool's name becomes part of its nodes' names: use lower-case letters, digits and hyphens."
  }
}

variable "control_instance_type" {
  description = "The control host runs Kubernetes, the scheduler and the registry."
  type        = string
  default     = "m7i.xlarge"
}

variable "control_disk_gib" {
  description = "It holds the registry's images."
  type        = number
  default     = 200
}

variable "storage_instance_type" {
  description = "The NFS server. Its type also limits the shared file system's speed: see docs/terraform.md."
  type        = string
  default     = "m7i.large"
}

variable "storage_gib" {
  description = "The size of the shared file system."
  type        = number
  default     = 1000
}

variable "storage_mib_per_second" {
  description = "The throughput of the shared file system's disk. AWS charges for what is above 125."
  type        = number
  default     = 500

  validation {
    condition     = var.storage_mib_per_second >= 125 && var.storage_mib_per_second <= var.storage_iops / 4
    error_message = "A gp3 disk gives at least 125 MiB/s, and at most a quarter of storage_iops. Change either."
  }
}

variable "storage_iops" {
  description = "The operations per second of the shared file system's disk. AWS charges for what is above 3000."
  type        = number
  default     = 6000

  validation {
    condition     = var.storage_iops >= 3000 && var.storage_iops <= max(3000, 500 * var.storage_gib)
    error_message = "A gp3 disk gives at least 3000 IOPS, and more only up to 500 for each GiB of storage_gib. Change either."
  }
}

variable "keep_final_snapshot" {
  description = "Snapshot the shared file system when it is destroyed."
  type        = bool
  default     = true
}

variable "ami" {
  description = "The hosts' image. By default the newest of Debian 13. Hosts that exist keep theirs."
  type        = string
  default     = null
}

variable "ssh_user" {
  description = "The image's user, who has sudo."
  type        = string
  default     = "admin"
}

variable "host_subnet" {
  description = "Addresses of hosts."
  type        = string
  default     = "10.40.0.0/22"
}

variable "pod_subnet" {
  description = "Addresses of pods. It becomes cluster_pod_subnet."
  type        = string
  default     = "10.244.0.0/16"
}
