"""The flags that replace Python parameter names in messages."""

from argparse import ArgumentParser

# Python parameters whose argument has another destination.
_PARAMETER_DESTINATIONS = {
    "data": "input",
    "estimator": "model",
    "folder": "out",
    "n_jobs": "threads",
    "path": "out",
    "topics": "n_components",
}


def get_parameter_labels(command: ArgumentParser) -> dict[str, str]:
    """Map the name of each Python parameter to the flag or positional argument that sets it in this command."""
    labels = {
        action.dest: (*action.option_strings, str(action.metavar or action.dest))[0] for action in command._actions
    }
    if "header" in labels:
        labels |= {"header=True": "--header", "header=False": "--no-header"}
    return {name: labels[dest] for name, dest in _PARAMETER_DESTINATIONS.items() if dest in labels} | labels
