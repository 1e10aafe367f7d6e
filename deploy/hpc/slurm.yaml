# Workers on Slurm: wf.connect("slurm.yaml"), or windfirm fit ... --cluster slurm.yaml
class: dask_jobqueue.SLURMCluster
arguments:
  # queue: normal
  # interface: ib0        # The network between this node and the compute nodes.
  cores: 16
  processes: 1            # One process a job: its threads share one copy of the data.
  memory: 64GB
  walltime: "01:00:00"
  local_directory: ${TMPDIR:-/tmp}    # Spill to the node's own disk; expanded on the node.
  job_script_prologue:    # Lets workers reuse freed arrays' memory.
    - export MALLOC_MMAP_THRESHOLD_=1048576 MALLOC_TRIM_THRESHOLD_=67108864
  # A worker hands over its data and leaves before its wall time; adapt then asks for another.
  worker_extra_args: [--lifetime, 55m, --lifetime-stagger, 3m]
adapt:
  minimum_jobs: 1
  maximum_jobs: 5
