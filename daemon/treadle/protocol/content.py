"""Content blocks and tools, in the shapes that ACP and MCP share."""

from typing import Annotated, Literal, Self

from pydantic import Field

from treadle.protocol.base import Json, Shape, optional


class Text(Shape):
    type: Literal["text"] = "text"
    text: str


class Image(Shape):
    type: Literal["image"] = "image"
    data: str = Field(description="Base64.")
    mime_type: str


class ResourceLink(Shape):
    type: Literal["resource_link"] = "resource_link"
    uri: str
    name: str


class Resource(Shape):
    uri: str
    mime_type: str | None = optional()
    text: str | None = optional()
    blob: str | None = optional("Base64.")


class EmbeddedResource(Shape):
    type: Literal["resource"] = "resource"
    resource: Resource


Block = Annotated[Text | Image | ResourceLink | EmbeddedResource, Field(discriminator="type")]
Content = Annotated[Text | Image, Field(discriminator="type")]
"""What a model can be shown."""
Prompt = str | list[Block]


def text_of(prompt: Prompt | list[Content]) -> str:
    if isinstance(prompt, str):
        return prompt
    return "\n".join(block.text for block in prompt if isinstance(block, Text))


class ToolSpec(Shape):
    name: str
    description: str = ""
    input_schema: Json
    annotations: Json = Field(default_factory=dict, description="MCP's hints.")

    @property
    def read_only(self) -> bool:
        return self.annotations.get("readOnlyHint") is True


class ToolResult(Shape):
    content: list[Content]
    structured_content: Json | None = optional()
    is_error: bool = False

    @classmethod
    def of(cls, text: str, structured: Json | None = None) -> Self:
        return cls(content=[Text(text=text)], structured_content=structured)

    @classmethod
    def error(cls, text: str) -> Self:
        return cls(content=[Text(text=text)], is_error=True)

    @property
    def text(self) -> str:
        return text_of(self.content)


class FileChange(Shape):
    path: str
    old_text: str | None = Field(description="Null for a new file.")
    new_text: str
