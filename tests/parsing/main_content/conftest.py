import pytest


@pytest.fixture
def markdown(parse):
    def markdown(html, **options):
        return parse(html, markdown=True, **options).markdown

    return markdown
