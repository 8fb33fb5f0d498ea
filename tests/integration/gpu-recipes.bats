#!/usr/bin/env bats
# The lab and Jupyter, as docs/gpus.md has them.

load lib/common
load lib/gpus
load lib/jobs
load lib/recipes

setup() { use_integration runc && set_up_lab; }
teardown() { tear_down_lab; }

@test "a member of the manual's lab runs a job, and sees the list and their usage" {
	commands=$(recipe 'Share a machine' 2)
	said=$(as_member "cd project; $commands" 2>&1)
	contains "$said" 'time limit is 48h (gpu_time_limit)'
	contains "$said" "training on $GPU0,$GPU1"
	[[ $said == *STATE*GPU-HOURS*member* ]]
}

@test "the manual's Jupyter kernel is a job, survives an interrupt, and gives its GPU back" {
	/usr/bin/python3 -c 'import jupyter_client' || skip 'it needs Jupyter'
	as_member "$(recipe 'Use Jupyter' 1)"
	said=$(
		as_member /usr/bin/python3 <<-'PYTHON'
			from jupyter_client.manager import start_new_kernel
			manager, client = start_new_kernel(kernel_name="gpu")
			client.execute("import os, time; print('sleeping', flush=True); time.sleep(600)", stop_on_error=False)
			while client.get_iopub_msg(timeout=60)["msg_type"] != "stream":
			    pass
			manager.interrupt_kernel()
			client.execute_interactive("print('on', os.environ['QUIETUS_ASSIGNED_GPUS'])", timeout=60)
			manager.shutdown_kernel()
		PYTHON
	)
	contains "$said" "on $GPU0"
	eventually why_is notebook '[.state, .user] | join(" ")' 'exited member'
	gpu_is "$GPU0" free
}
