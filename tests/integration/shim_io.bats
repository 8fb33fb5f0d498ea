#!/usr/bin/env bats
# The shim's stdio and root file systems, called directly.

load lib/common
load lib/shim

teardown() { clean_up; }

@test "a client that opens its FIFO after the exit gets the output" { scenario late_reader; }
@test "the last output is in the FIFO by the time that Wait returns" { scenario output_precedes_exit; }
@test "a slow reader holds the writer back, may restart, and loses no byte at the exit" { scenario slow_reader; }
@test "no more output is buffered than by the stock shim" { scenario little_is_buffered; }
@test "as many short lines are buffered as by the stock shim" { scenario short_lines_are_buffered; }
@test "a page that is reused after vmsplice() arrives as it was written" { scenario reused_pages; }
@test "a background child that holds an exec's output delays its Delete only, and not for ever" { scenario held_pipe; }
@test "standard input stays open between clients, until CloseIO" { scenario stdin_outlasts_client; }
@test "a terminal is resized, and read to its end" { scenario terminal; }
@test "a terminal that is closed and opened again loses no input or output" { scenario terminal_reopened; }
@test "an exec that redirects its terminal away is not hung up" { scenario terminal_redirected; }
@test "the end of a terminal's input hangs it up, after the last output" { scenario terminal_hang_up; }
@test "a binary logger gets its arguments, its environment and every byte" { scenario binary_logger; }
@test "a logger that dies or a full disk does not stop the container" { scenario broken_logs; }

@test "a log path that hangs holds up only its own process" {
	build_image
	dead_filesystem
	DEAD=$DEAD DEAD_SERVER=$DEAD_SERVER scenario hung_log_path
	umount -l "$DEAD"
	DEAD_SERVER=''
}

@test "an overlay of 127 layers is mounted" { scenario many_layers; }
@test "a bind mount can be read-only, with another mount inside it" { scenario read_only_bind; }
@test "a bind mount can be idmapped" { scenario idmapped_bind; }
@test "an overlay's layers can be idmapped" { scenario idmapped_overlay; }
