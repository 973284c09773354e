"""Commands that are printed for a person to paste."""

import shlex


def command_line(*words: str) -> str:
    r"""One printable line, whatever the words hold. A control character needs the $'...' of bash and zsh.

    >>> print(command_line("strop", "two words", "a\nb"))
    strop 'two words' $'a\x0ab'
    """
    return " ".join(shlex.quote(word) if word.isprintable() else f"$'{''.join(map(_escaped, word))}'" for word in words)


def _escaped(character: str) -> str:
    if character.isprintable() and character not in "\\'":
        return character
    return "".join(f"\\x{byte:02x}" for byte in character.encode())
