"""tests/services/test_s3.py has the rest, against a real server."""

from botocore.stub import Stubber

from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.data.buckets.bucket import Object
from faithful_agent.data.buckets.s3 import S3Source


def test_every_page_is_listed_also_after_an_outage_between_two(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    source = S3Source("s3://bucket/logs", Runtime(s3_endpoint="http://127.0.0.1:1"))
    first, last = ({"Contents": [{"Key": f"logs/{name}", "ETag": f'"{name}"', "Size": 1}]} for name in "ab")
    first |= {"IsTruncated": True, "NextContinuationToken": "more"}
    with Stubber(source._client) as server:
        server.add_response("list_objects_v2", first)
        server.add_client_error("list_objects_v2", http_status_code=503)
        server.add_response("list_objects_v2", first, {"Bucket": "bucket", "Prefix": "logs/"})
        server.add_response(
            "list_objects_v2", last, {"Bucket": "bucket", "Prefix": "logs/", "ContinuationToken": "more"}
        )
        assert source.objects() == [Object("logs/a", "a", 1), Object("logs/b", "b", 1)]
