"""One partition for each of ReFrame's two ways to follow a job: `slurm` asks sacct, and `squeue` asks squeue."""

import os

site_configuration = {
    "systems": [
        {
            "name": "local",
            "hostnames": [".*"],
            "partitions": [
                {
                    "name": scheduler,
                    "scheduler": scheduler,
                    "launcher": "srun",
                    "access": [f"--partition={os.environ['PARTITION']}", f"--account={os.environ['ACCOUNT']}"],
                    "environs": ["builtin"],
                }
                for scheduler in ["slurm", "squeue"]
            ],
        }
    ]
}
