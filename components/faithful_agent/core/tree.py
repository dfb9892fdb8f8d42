"""A screen's elements as programs and logs give them: checked, cut to the screen, and with no password in them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from faithful_agent.core import spellings
from faithful_agent.core.errors import InputError, located
from faithful_agent.core.geometry import Size
from faithful_agent.core.steps import Element
from faithful_agent.core.text import one_line, storable

_NAMES = re.compile(
    r"pass[ _-]?(word|wort|wd|code|phrase)|pwd|(?<![a-z])(cvv|cvc|(?-i:PIN)|senha|hasło|şifre|parola)(?![a-z])"
    r"|contraseña|mot de passe|kennwort|wachtwoord|lösenord|kata sandi|mật khẩu|пароль|密码|密碼|パスワード|暗証番号"
    r"|비밀번호|كلمة (المرور|السر)|पासवर्ड|รหัสผ่าน|^[•●∙*]{3,}$",
    re.IGNORECASE,
)
_NAME_AS_A_WORD = re.compile(rf"(?<![a-z])(?:{_NAMES.pattern})(?![a-z])", re.IGNORECASE)
_NOT_IN_A_CAPTION = re.compile(r"[0-9!#$%&+=?@^_~]")
_FORM = 'each element is written as {"box": [left, top, right, bottom], "text": "OK"}'


def names_a_password(label: str) -> bool:
    return bool(_NAMES.search(label))


def is_password_caption(text: str) -> bool:
    """Such as "Enter your password" or a row of dots, and not such as "Password1" or "mypassword"."""
    return bool(_NAME_AS_A_WORD.search(text)) and not _NOT_IN_A_CAPTION.search(text)


@dataclass(frozen=True)
class PasswordField(Element):
    """An element that its source marks as one. A tree may hold in clear what the picture masks, so that is dropped."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "editable", True)
        if not is_password_caption(self.text):
            object.__setattr__(self, "text", "")


class WrittenElement(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    box: tuple[float, float, float, float]
    text: str = ""
    clickable: bool = False
    scrollable: bool = False
    editable: bool = False
    focused: bool = False
    checked: bool | None = None
    selected: bool = False
    name: str = ""
    described: bool = False
    password: Any = None

    def element(self) -> Element:
        made = PasswordField if spellings.is_true(self.password) else Element
        return made(spellings.box(self.box), **self.model_dump(exclude={"box", "password"}))


def given_elements(given: object, size: Size) -> tuple[Element, ...]:
    """From a program's list of mappings, as ingest would store them from a step log."""
    if given is None:
        return ()
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"elements: expected a list, in which {_FORM}; read_elements makes one from a hierarchy")
    elements = []
    for number, each in enumerate(given):
        with located(f"elements[{number}]"):
            elements.append(_given(each))
    return on_screen(elements, size)


def on_screen(elements: Iterable[Element], size: Size) -> tuple[Element, ...]:
    fitted = (replace(each, box=each.box.intersection(size.box), text=one_line(each.text)) for each in elements)
    clipped = (Element(**vars(each)) for each in fitted)  # a password field is stored as any other
    return tuple(dict.fromkeys(element for element in clipped if element.box.area))


def _given(written: object) -> Element:
    if not isinstance(written, Mapping):
        raise InputError(f"it is a {type(written).__name__}; {_FORM}")
    plain = {key: _plain(value) for key, value in spellings.folded_keys(dict(written)).items()}
    try:
        return WrittenElement.model_validate(plain).element()
    except ValidationError as error:  # without the value, which may be a password
        problem = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}; {_FORM}") from None


def _plain(value: Any) -> Any:
    """Boxes and flags often come as NumPy's or torch's."""
    if isinstance(value, str):
        return storable(value)
    return value.tolist() if hasattr(value, "tolist") else value
