"""Parses a YAML file into a validated type."""

from pathlib import Path

from pipeline.errors import PeripheralError


def load_yaml[T](file: Path, target_type: type[T]) -> T:
    import yaml
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(target_type).validate_python(yaml.safe_load(file.read_bytes()) or {})
    except FileNotFoundError:
        raise PeripheralError(f"no such file: {file}") from None
    except yaml.YAMLError as error:
        raise PeripheralError(f"{file} is not valid YAML: {error}") from None
    except ValidationError as error:
        first_error = error.errors()[0]
        is_unknown_key = first_error["type"] in ("extra_forbidden", "unexpected_keyword_argument")
        cause = "unknown key" if is_unknown_key else first_error["msg"]
        raise PeripheralError(f"{file}: {'.'.join(map(str, first_error['loc']))}: {cause}") from None
