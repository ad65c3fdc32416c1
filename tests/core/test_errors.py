import pickle

from topicdice.core.errors import ErrorCode, InputError, Message, Parameter


def test_message_formats_parameters_as_names_or_labels():
    error = InputError(t"{Parameter('split')}={'split'!r} needs {1234.5:,.0f} words")
    assert str(error) == "split='split' needs 1,234 words"
    assert error.message.format_labels({"split": "--split"}) == "--split='split' needs 1,234 words"


def test_wrapped_and_pickled_errors_preserve_parameters_and_code():
    cause = InputError(t"pass {Parameter('sheet')}")
    error = pickle.loads(pickle.dumps(InputError(t"Cannot open {'sheet'}: {cause}.", code=ErrorCode.AMBIGUOUS_SHEET)))
    assert Message(error).format_labels({"sheet": "--sheet"}) == "Cannot open sheet: pass --sheet."
    assert error.code is ErrorCode.AMBIGUOUS_SHEET
