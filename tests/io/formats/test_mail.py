import base64
import gzip
from email.message import EmailMessage

import pytest

from topicdice.core.errors import InputError

ENVELOPE = b"From jo@example.com Mon Mar  2 10:00:00 2026\n"


def test_multipart_message_yields_plain_body_and_decoded_headers(read_content):
    message = EmailMessage()
    message["From"], message["Subject"] = '"Müller, Zoë" <Zoe@example.com>', "Colis abîmé"
    message["Date"] = "Mon, 02 Mar 2026 23:30:00 -0800"
    message.set_content("Le colis est abîmé.", cte="quoted-printable")
    message.add_alternative("<p>Duplicate</p>", subtype="html")
    message.add_attachment("attached log", filename="log.txt")
    documents = read_content("a.eml", message.as_bytes())
    assert documents.texts == ["Le colis est abîmé."]
    assert documents.columns == {
        "sender": ["Müller, Zoë"],
        "address": ["zoe@example.com"],
        "date": ["2026-03-02 23:30:00"],
        "subject": ["Colis abîmé"],
    }


@pytest.mark.parametrize("charset", ["; charset=gb2312", "; charset=unknown-8bit", "; charset=utf-8", ""])
def test_html_body_is_decoded_whatever_its_charset_label(read_content, charset):
    body = base64.b64encode("<style>p{}</style><p>电池很耐用，充电也快，镕铸外壳</p>".encode("gbk")).decode()
    content = f"From: a@example.com\nContent-Type: text/html{charset}\nContent-Transfer-Encoding: base64\n\n{body}\n"
    assert read_content("a.eml", content).texts == ["电池很耐用，充电也快，镕铸外壳"]


@pytest.mark.parametrize("name", ["a.mbox", "a.mbox.gz", "Inbox"])
def test_mailbox_is_split_at_envelope_lines_and_encrypted_messages_are_counted(read_content, name):
    messages = [
        "From: Zoë <z@example.com>\nDate: never\n\nLate.\n\nFrom now on, no.\n>From Rome.\n\n".encode(),
        b"From: a@example.com\nContent-Type: application/pkcs7-mime\n\nAAAA\n\n",
        b"From: b@example.com\n\nWet.\n",
    ]
    content = b"".join(ENVELOPE + message for message in messages)
    documents = read_content(name, gzip.compress(content) if name.endswith("gz") else content)
    assert documents.texts == ["Late.\n\nFrom now on, no.\nFrom Rome.", "Wet."]
    assert documents.columns["sender"] == ["Zoë", "b@example.com"]
    assert "skipped 1 encrypted message" in documents.warning_text


def test_encrypted_message_is_named(read_content):
    with pytest.raises(InputError, match=r"a\.eml is encrypted"):
        read_content("a.eml", "From: a@example.com\n\n-----BEGIN PGP MESSAGE-----\nAAAA\n")
