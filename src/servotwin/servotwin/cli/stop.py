from servotwin.cli import flags


def stop(namespace: flags.Namespace = None) -> None:
    """Call a running backend's emergency stop."""
    from servotwin.client import call_trigger
    from servotwin_core.topics import EMERGENCY_STOP

    print(call_trigger(EMERGENCY_STOP, namespace))
