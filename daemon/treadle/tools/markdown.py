"""A program that turns the HTML on its stdin into Markdown. Its argument is the page's address.

It is a process of its own because pages are foreign input to a native parser, which also takes
some fifty times a page's size in memory.
"""

import sys

if __name__ == "__main__":
    from html_to_markdown import ConversionOptions, convert

    options = ConversionOptions(
        base_url=sys.argv[1],
        compact_tables=True,
        extract_metadata=False,
        inline_data_media="alt_text_only",
    )
    markdown = convert(sys.stdin.buffer.read().decode(), options).content or ""
    sys.stdout.buffer.write(markdown.encode())
