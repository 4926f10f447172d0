"""What has a CLI's conversation done? Each CLI has one folder here, behind the `seam`."""
