from html.parser import HTMLParser

from metalith_training.reports import Report, new_figure, plain, text_table


def test_users_text_stays_text_and_the_page_stands_alone(tmp_path):
    text = r'"><script>{{ 7 * 7 }}</script> $\frac$'
    report, (figure, axes) = Report(text), new_figure()
    axes[0, 0].set_title(plain(text))
    report.heading(text)
    report.text(text)
    report.table([text], [[text]], text)
    report.figure(figure, text)
    report.write(tmp_path / "report.html")
    parser, tags, shown = HTMLParser(), {}, []
    parser.handle_starttag, parser.handle_data = tags.__setitem__, shown.append
    parser.feed((tmp_path / "report.html").read_text("utf-8"))
    assert "script" not in tags
    assert shown.count(text) == 8
    assert dict(tags["img"])["src"].startswith("data:image/png;base64,iVBOR")


def test_a_text_table_lines_up():
    assert text_table(["a", "value"], [["long", 0.123456], ["b", None]]) == "a      value\nlong  0.1235\nb"
