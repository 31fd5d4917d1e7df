"""The part of large_image's annotation schema that results use.

The server drops an annotation that breaks it, and the job that wrote it still succeeds.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from qp_tangle.errors import SlideError

_Coordinate = tuple[float, float, float]
_Color = Annotated[str, Field(pattern=r"^rgb(\((\d+,){2}\d+|a\((\d+,){3}(\d?\.)?\d+)\)$")]


class _Element(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    group: str
    label: dict[Literal["value"], str]
    user: dict[str, Any] = Field(default_factory=dict)


class _Shape(_Element):
    line_color: _Color = Field(alias="lineColor")
    fill_color: _Color = Field(alias="fillColor")
    line_width: float = Field(alias="lineWidth", ge=0)


class _Point(_Shape):
    type: Literal["point"]
    center: _Coordinate


class _Polyline(_Shape):
    type: Literal["polyline"]
    closed: bool
    points: list[_Coordinate] = Field(min_length=2)
    holes: list[Annotated[list[_Coordinate], Field(min_length=3)]] = Field(default_factory=list)


class _Grid(_Element):
    type: Literal["griddata"]
    interpretation: Literal["contour"]
    origin: _Coordinate
    dx: float
    dy: float
    grid_width: int = Field(alias="gridWidth", ge=1)
    values: list[float]
    max_color: _Color = Field(alias="maxColor")


_ELEMENT: TypeAdapter = TypeAdapter(
    Annotated[_Point | _Polyline | _Grid, Field(discriminator="type")]
)


def check_element(encoded: bytes) -> None:
    """Checked as JSON, in which a number that is not finite has become null."""
    try:
        _ELEMENT.validate_json(encoded)
    except ValidationError as error:
        first = error.errors()[0]
        raise SlideError(
            f"The archive would drop this result ({'.'.join(map(str, first['loc']))}: "
            f"{first['msg']}), so it was not written. Please report this."
        ) from None
