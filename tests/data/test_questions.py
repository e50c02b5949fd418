import pytest

from dropexp.core.errors import InputError
from dropexp.data.readers.questions import OpenQuestions


def test_all_questions_are_raised_in_one_error():
    questions = OpenQuestions("data.csv")
    questions.raise_questions()
    with questions.collect_error():
        raise InputError("data.csv: column a is ambiguous. Set `task`.")
    with pytest.raises(InputError, match=r"^data.csv: column a is ambiguous. Set `task`.$"):
        questions.raise_questions()
    for _ in range(2):
        with questions.collect_error():
            raise InputError("column b may mark groups. Set `group_column`.")
    with pytest.raises(InputError, match=r"2 open questions:\n- column a .*\n- column b [^\n]*$"):
        questions.raise_questions()
