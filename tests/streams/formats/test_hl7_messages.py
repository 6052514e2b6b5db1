import base64

import pytest

from ardswatch.processors.events import CORRECTED, FINAL, PRELIMINARY, RETRACTED, Imaging, Location, Merge
from ardswatch.processors.times import HOUR_MS, MINUTE_MS
from ardswatch.streams.formats.decoder import Refused
from ardswatch.streams.formats.outcome import MAX_MESSAGE_BYTES
from support.messages import (
    PID,
    SENT_MS,
    TAKEN,
    TAKEN_MS,
    adt,
    causes,
    decode,
    message,
    ms,
    obx,
    oru,
    rows,
    segment,
    values,
)

PULSE = obx("8867-4", "88")


def refusal(raw, received_ms=0, **profile):
    with pytest.raises(Refused) as refused:
        decode(raw, received_ms, **profile)
    return refused.value.cause


def time_of(raw, received_ms=0, **profile):
    return rows(decode(raw, received_ms, **profile))[0][2]


def local(taken, sent):
    return message(PID, obx("8867-4", "88", time=taken), sent=sent)


class TestTimes:
    def test_no_zone_is_never_guessed(self):
        raw = local("202603100815", "202603100817")
        assert refusal(raw) == "no_time_zone"
        assert time_of(raw, time_zone="Asia/Tokyo") == ms("2026-03-09T23:15Z")

    def test_the_headers_offset_holds_unless_the_profile_says_not(self):
        raw = local("20260310081500", "20260310131700+0000")
        assert time_of(raw, time_zone="America/Chicago") == ms("2026-03-10T08:15Z")
        assert time_of(raw, time_zone="America/Chicago", ignore_header_zone=True) == TAKEN_MS

    def test_a_zone_stays_right_for_a_value_from_before_the_clocks_changed(self):
        raw = local("20261031230000", "20261101060000-0500")
        assert time_of(raw, time_zone="America/New_York") == ms("2026-11-01T03:00Z")

    def test_the_repeated_hour_is_settled_by_arrival_or_not_at_all(self):
        raw, first = local("20261101013000", "20261101013005"), ms("2026-11-01T05:30Z")
        for instant in (first, first + HOUR_MS):
            assert time_of(raw, instant + 6000, time_zone="America/New_York") == instant
        assert refusal(raw, time_zone="America/New_York") == "ambiguous_time"

    @pytest.mark.parametrize("text", ["20261310081500", "20260310086100-0500", "10/03/2026 08:15", "20260308", "0"])
    def test_a_bad_time_is_not_replaced_by_the_orders(self, text):
        decoded = decode(oru(obx("59408-5", "93", time=text), PULSE))
        assert (values(decoded), causes(decoded)) == ({"heart_rate": 88}, ["bad_time"])

    def test_a_missing_time_comes_from_the_device_then_the_order_then_the_specimen_then_the_message(self):
        untimed = obx("8867-4", "88", time="", sub_id="1.2.1.1")
        device = obx("69965", "", type="", status="X", time="20260310080000-0500", sub_id="1.2.0.0")
        specimen = segment("SPM", f4="BLD", f17="20260310070000-0500^20260310070500-0500")
        assert time_of(oru(device, untimed)) == ms("2026-03-10T13:00Z")
        assert time_of(oru(device.replace("1.2.0.0", "1.3.0.0"), untimed)) == TAKEN_MS
        assert time_of(oru("OBR|1", untimed, specimen)) == ms("2026-03-10T12:00Z")
        assert time_of(oru("OBR|1", untimed)) == SENT_MS
        assert causes(decode(oru(segment("OBR", f7="20260301"), untimed))) == ["bad_time"]

    def test_live_is_known_on_arrival_and_replay_when_it_was_sent(self):
        arrival = SENT_MS + HOUR_MS
        for received_ms, profile, expected in (
            (arrival, {}, (arrival, arrival, False)),
            (arrival, {"mode": "replay"}, (SENT_MS, arrival, True)),
            (0, {}, (SENT_MS, 0, True)),
        ):
            (event,) = decode(oru(PULSE), received_ms, **profile).events
            assert (event.known_ms, event.received_ms, event.replay) == expected
        assert decode(local(TAKEN, "20260310070000-0500")).events[0].known_ms == TAKEN_MS

    def test_a_clock_that_is_far_ahead_is_refused_on_a_live_feed(self):
        assert time_of(oru(PULSE), TAKEN_MS - 14 * MINUTE_MS) == TAKEN_MS
        assert refusal(oru(PULSE), TAKEN_MS - HOUR_MS) == "future_time"
        decoded = decode(oru(obx("59408-5", "93", time="20390101000000-0500"), PULSE), SENT_MS)
        assert (values(decoded), causes(decoded)) == ({"heart_rate": 88}, ["future_time"])


class TestSyntax:
    @pytest.mark.parametrize(
        ("declared", "codec", "profile"),
        [
            ("UNICODE UTF-8", "utf-8", {}),
            ("", "utf-8", {}),
            ("8859/2", "iso8859-2", {"charset": "cp1252"}),
            ("", "cp1250", {"charset": "cp1250"}),
            ("GB 18030-2000", "gb18030", {}),
        ],
    )
    def test_text_and_hex_escapes_are_in_the_declared_set(self, declared, codec, profile):
        pid = f"PID|1||Ł\\X{'ż'.encode(codec).hex()}\\1"
        raw = message(pid, PULSE, tail=f"||||||{declared}").decode().encode(codec)
        assert decode(raw, **profile).events[0].patient == "Łż1"

    def test_a_trail_byte_that_looks_like_a_delimiter_is_none(self):
        raw = message("PID|1||弋1", PULSE, tail="||||||BIG-5").decode().encode("big5")
        assert "弋".encode("big5").endswith(b"|") and decode(raw).events[0].patient == "弋1"

    def test_undeclared_bytes_cost_only_an_identifier_that_holds_them(self):
        assert values(decode(oru("NTE|1||Sören", obx("8310-5", "38", "°C")).decode().encode("latin-1")))
        assert refusal(message("PID|1||Ö1", PULSE).decode().encode("latin-1")) == "no_patient"

    def test_the_usual_delimiters_are_plain_text_among_others(self):
        raw = oru(PULSE).translate(bytes.maketrans(b"|^~\\&", b"!@*?$")).replace(b"P1", b"P|^?T?\\1")
        assert decode(raw).events[0].patient == "P|^$\\1"

    def test_one_bad_message_does_not_cost_its_batch(self):
        decoded = decode(b"BHS|^~\\&\r" + message("PID|1", PULSE) + oru(PULSE) + b"BTS|2\r")
        assert (values(decoded), decoded.dead_letter_cause) == ({"heart_rate": 88}, "no_patient")

    def test_results_after_a_nameless_patient_go_to_no_one(self):
        decoded = decode(oru(PULSE, "PID|2", obx("59408-5", "80")))
        assert (values(decoded), causes(decoded)) == ({"heart_rate": 88}, ["no_patient"])

    @pytest.mark.parametrize(
        ("raw", "cause"),
        [
            (b"", "no_header"),
            (b"<ORU_R01/>", "no_header"),
            (b"MSH|^~\\&|A", "malformed"),
            (b"MSH|^^\\&|A|B|C|D|E||ORU^R01", "malformed"),
            (oru(PULSE).decode().encode("utf-16"), "unknown_charset"),
            (oru(PULSE, tail="||||||EBCDIC"), "unknown_charset"),
            (oru(PULSE) + b" " * MAX_MESSAGE_BYTES, "too_large"),
            (oru(*["NTE"] * 50_001), "too_large"),
            (oru(PULSE) * 10_001, "too_large"),
            (message(*[PID] * 2001), "too_large"),
            (message("PID|1||" + "7~" * 101), "too_large"),
            (b"[" * 100_000, "malformed"),
            (b"[" + b"{}," * 500_000 + b"{}]", "too_large"),
        ],
        ids=range(13),
    )
    def test_refusals(self, raw, cause):
        assert refusal(raw) == cause


class TestIdentity:
    @pytest.mark.parametrize(
        ("field", "profile", "expected"),
        [
            ("9^^^BILL^AN~8^^^NHS^NH~7^^^LARK&2.999.7&ISO^MRN", {}, ("7", "LARK")),
            ("9^^^BILL^AN~7", {}, ("7", "")),
            ("9^^^ELSEWHERE^MR~7^^^LARK^MR", {}, ("7", "LARK")),
            ("007^^^&2.999.7&ISO", {}, ("007", "2.999.7")),
            ("7^^^&2.999.7&ISO", {"authorities": {"urn:oid:2.999.7": "LARK"}}, ("7", "LARK")),
            ("7", {"authority": "LARK"}, ("7", "LARK")),
            ("8^^^NHS^NH~7^^^LARK^MR", {"identifier_type": "nh"}, ("8", "NHS")),
            ("8^^^NHS^NH~7^^^LARK^MR", {"identifier_authority": "NHS"}, ("8", "NHS")),
            ("7", {"identifier_field": "PID-2"}, ("X2", "")),
        ],
    )
    def test_the_identifier_that_is_chosen(self, field, profile, expected):
        (event,) = decode(message(f"PID|1|X2|{field}", PULSE), **profile).events
        assert (event.patient, event.authority) == expected

    def test_a_placeholder_or_a_missing_kind_of_identifier_is_no_patient(self):
        for field in ('""', "UNKNOWN^^^LARK", " "):
            assert refusal(message(f"PID|1||{field}", PULSE)) == "no_patient"
        assert refusal(oru(PULSE), identifier_type="NH") == "no_patient"

    def test_age_sex_and_bed_come_with_the_values_and_names_do_not(self):
        decoded = decode(message(f"{PID}||Marker^Name||20080401|F", "PV1|1|I|MICU^4^B", PULSE))
        assert values(decoded) == {"heart_rate": 88, "age": 17, "male": 0}
        assert decoded.events[0].notices == (Location(TAKEN_MS, "MICU", "4-B"),)
        assert "Marker" not in repr(decoded)


class TestAdt:
    EARLIER, EARLIER_MS = "20260310060000-0500", ms("2026-03-10T11:00Z")

    @pytest.mark.parametrize(
        ("trigger", "visit", "marks", "placed_ms"),
        [
            ("A01", {"f44": EARLIER}, [("admitted", EARLIER_MS, FINAL)], EARLIER_MS),
            ("A01", {}, [("admitted", TAKEN_MS, FINAL)], TAKEN_MS),
            ("A02", {"f44": EARLIER}, [], TAKEN_MS),
            ("A12", {}, [], TAKEN_MS),
            ("A08", {"f44": EARLIER}, [], TAKEN_MS),
            ("A08", {"f45": EARLIER}, [], None),
            ("A03", {"f45": EARLIER}, [("discharged", EARLIER_MS, FINAL)], None),
            ("A03", {"f2": "O", "f3": "CLINIC"}, [], None),
            ("A11", {"f44": EARLIER}, [("admitted", EARLIER_MS, RETRACTED)], None),
            ("A13", {"f45": EARLIER}, [("discharged", EARLIER_MS, RETRACTED)], TAKEN_MS),
            ("A05", {}, [], None),
        ],
    )
    def test_each_trigger(self, trigger, visit, marks, placed_ms):
        decoded = decode(adt(trigger, **visit))
        assert [(name, time_ms, status) for _, name, time_ms, _, status in rows(decoded)] == marks
        notices = [notice for event in decoded.events for notice in event.notices]
        assert notices == ([Location(placed_ms, "MICU", "4-B")] if placed_ms else [])

    def test_an_untimed_height_is_taken_and_an_untimed_pulse_is_not(self):
        raw = adt("A08", "P1", "", TAKEN, obx("8302-2", "170", "cm", time=""), obx("8867-4", "88", time=""))
        assert values(decode(raw)) == {"height": 170}

    @pytest.mark.parametrize("trigger", ["A34", "A40", "A47"])
    def test_a_merge_is_an_event_of_the_patient_who_goes(self, trigger):
        (event,) = decode(adt(trigger, "NEW", "", TAKEN, "MRG|5^^^BILL^AN~OLD^^^LARK^MR")).events
        assert (event.patient, event.authority, event.notices) == ("OLD", "LARK", (Merge(TAKEN_MS, "NEW", "LARK"),))

    def test_an_earlier_number_with_no_issuer_has_the_survivors(self):
        (event,) = decode(adt("A40", "NEW", "", TAKEN, "MRG|OLD")).events
        assert (event.patient, event.authority) == ("OLD", "LARK")

    def test_a_merge_with_oneself_is_nothing_and_with_no_one_is_refused(self):
        assert not decode(adt("A40", "P1", "", TAKEN, "MRG|P1^^^LARK^MR")).events
        assert refusal(adt("A40", "P1", "", TAKEN, "MRG|||ACCOUNT")) == "no_patient"


class TestReports:
    TEXT = "IMPRESSION: Diffuse bilateral airspace opacities."

    def imaging(self, *segments, kind="ORU^R01", **profile):
        events = decode(message(PID, *segments, kind=kind), **profile).events
        return [notice for event in events for notice in event.notices if isinstance(notice, Imaging)]

    def lines(self, *texts, code="GDT^^L", **more):
        return [obx(code, text, **{"type": "TX", "time": ""} | more) for text in texts]

    @pytest.mark.parametrize(
        ("name", "section", "counts"),
        [
            ("36643-5^^LN", "", True),
            ("IMG1^XR CHEST 1 VIEW", "", True),
            ("CXR", "", True),
            ("IMG6^CHEST 2 VWS", "", True),
            ("71250^CT thorax", "CT", True),
            ("IMG2^Chest", "RAD", True),
            ("IMG3^CT abdomen and pelvis", "CT", False),
            ("IMG4^MRI chest", "RAD", False),
            ("N1^Chest pain assessment", "", False),
            ("IMG5", "RAD", False),
        ],
    )
    def test_only_chest_imaging_counts(self, name, section, counts):
        found = self.imaging(segment("OBR", f3="ACC1^RIS", f4=name, f7=TAKEN, f24=section), *self.lines(self.TEXT))
        assert [(one.time_ms, one.source, one.bilateral, one.study) for one in found] == [
            (TAKEN_MS, "report", 1, "ACC1")
        ] * counts

    def test_a_local_code_or_the_reports_own_heading_may_say_so(self):
        order = segment("OBR", f4="IMG5", f7=TAKEN, f24="RAD")
        assert self.imaging(order, *self.lines(self.TEXT), codes={"IMG5": "chest_report"})
        assert self.imaging(order, *self.lines("EXAM: Chest, portable", self.TEXT))
        assert not self.imaging(order, *self.lines("EXAM: CT abdomen", "COMPARISON: chest x-ray", self.TEXT))
        assert not self.imaging(order, *self.lines("Lungs: bilateral opacities at the bases."))

    def test_the_text_may_come_in_any_shape(self):
        order = segment("OBR", f4="CXR", f7=TAKEN)
        history, finding = "HISTORY: bilateral infiltrates", "IMPRESSION: The lungs are clear."
        attached = "^TEXT^PLAIN^Base64^" + base64.b64encode(f"{history}\n{finding}".encode()).decode()
        for results in (
            self.lines(history, "", finding, type="ST"),
            self.lines(f"{history}~{finding}"),
            self.lines(f"{history}\\.br\\{finding}", type="FT"),
            self.lines(f"{history}\r\n{finding}"),
            self.lines(attached, type="ED"),
            [*self.lines(history), *self.lines("The lungs are clear.", code="CXR&IMP^^L")],
        ):
            assert [(one.bilateral, "clear" in one.evidence) for one in self.imaging(order, *results)] == [(0, True)]

    def test_a_pdf_alone_is_no_clear_film(self):
        raw = oru(segment("OBR", f4="CXR", f7=TAKEN), *self.lines("^application^pdf^Base64^AAAA", type="ED"))
        assert (decode(raw).events, causes(decode(raw))) == ([], ["no_value"])

    @pytest.mark.parametrize(
        ("trigger", "completion", "status"),
        [("T02", "AU", FINAL), ("T02", "PA", PRELIMINARY), ("T10", "AU", CORRECTED), ("T11", "AU", RETRACTED)],
    )
    def test_documents(self, trigger, completion, status):
        document = segment("TXA", f2="DI", f4=TAKEN, f12="DOC1", f15="ACC1", f17=completion)
        (found,) = self.imaging(document, *self.lines(self.TEXT, code="R^Chest X-ray"), kind=f"MDM^{trigger}")
        assert (found.time_ms, found.study, found.status) == (TAKEN_MS, "ACC1", status)

    def test_a_progress_note_that_quotes_a_film_is_no_report(self):
        note = self.lines("Chest x-ray: bilateral opacities.", code="PN^Progress note")
        assert not self.imaging(segment("TXA", f2="PN", f4=TAKEN), *note, kind="MDM^T02")

    def test_a_lab_order_whose_name_looks_like_radiologys_keeps_its_results(self):
        raw = oru(segment("OBR", f4="CR", f7=TAKEN), obx("2160-0", "1.1", "mg/dL", type="ST"))
        assert values(decode(raw)) == {"creatinine": 1.1}
