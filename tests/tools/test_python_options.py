from dev import python_options


def test_pythons_keywords_are_those_of_the_table_of_flags():
    assert python_options.MODULE.read_text() == python_options.generate(), (
        "run tools/dev/python_options.py"
    )
