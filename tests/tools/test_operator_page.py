from dev import operator_page


def test_the_page_lists_what_the_importer_has():
    assert operator_page.PAGE.read_text() == operator_page.generate(), (
        "run tools/dev/operator_page.py"
    )
