"""What generators of clients, such as openapi-typescript, read from the OpenAPI document."""

from tests.api.calls import ok


def test_no_field_of_a_request_has_a_default_where_it_would_be_taken_for_required(sales):
    schemas = ok(sales.get("/openapi.json"))["components"]["schemas"]
    bodies = [name for name in schemas if name.endswith("Body")]
    assert "JobBody" in bodies
    for name in (*bodies, "Spec", "Options", "Recipe"):
        fields = schemas[name]["properties"]
        assert not [field for field in fields if "default" in fields[field]], name
    assert schemas["JobBody"]["required"] == ["dataset_id"]
    assert schemas["JobBody"]["properties"]["method"]["anyOf"][0]["default"] == "auto"
