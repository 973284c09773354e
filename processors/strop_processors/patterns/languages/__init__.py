"""One module for each language's stack traces. To add one, write its `read` and list it here.

`read(text)` gives the error's message and the function that raised it, or None if the text is not of that language.
"""

from strop_processors.patterns.languages import dotnet, go, javascript, jvm, python, rust

READERS = (python.read, rust.read, go.read, dotnet.read, jvm.read, javascript.read)
