from beamstar import Segment, Transcript


def transcript(*segments):
    return Transcript([Segment(*segment) for segment in segments], "en", 4000)


def test_both_formats():
    said = transcript((0, 1.5, "Hello."), (3599.9996, 3661.02, "Bye."))
    assert said.to_srt() == (
        "1\n00:00:00,000 --> 00:00:01,500\nHello.\n\n2\n01:00:00,000 --> 01:01:01,020\nBye.\n"
    )
    assert said.to_vtt() == (
        "WEBVTT\n\n00:00:00.000 --> 00:00:01.500\nHello.\n\n01:00:00.000 --> 01:01:01.020\nBye.\n"
    )
    assert (transcript().to_srt(), transcript().to_vtt()) == ("", "WEBVTT\n")


def test_text_stays_text():
    said = transcript((0, 1, "<b>a\n\n& {\\an8} -->\x1b"))
    assert said.to_vtt().splitlines()[3:] == ["&lt;b&gt;a &amp; {\\an8} --&gt;"]
    assert said.to_srt().splitlines()[2:] == ["<\u200bb>a & {\u200b\\an8} --\u200b>"]
