"""The process and the machine around it: clock, log, memory and systemd."""
