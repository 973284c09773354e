"""The kinds of failure that Strop knows, each with its usual root cause and what to do about it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from strop_processors.patterns.error_types import BROAD, EXACT
from strop_schemas.policy.patterns import CustomCategory


class Category(NamedTuple):
    """`phrases` are separated by commas and match from the start of a word; `codes` are HTTP or exit statuses."""

    name: str
    cause: str
    mitigation: str
    phrases: str = ""
    codes: tuple[str, ...] = ()


# The first that matches wins, so the specific come before the general.
BUILT_IN = (
    Category(
        "billing",
        "configuration",
        "Add credit or raise the spending limit of the provider's account; retrying will not help.",
        "credit balance,insufficient credit,insufficient balance,out of credit,exceeded your current quota,"
        "spend limit,spending limit,api usage limit,budget has been exceeded,payment required,billing to be enabled,"
        "billing account,billing is not",
        ("402",),
    ),
    Category(
        "context_length",
        "model",
        "Send less: trim or summarise the history and tool output, or use a model with a longer context.",
        "context length,context window,context limit,maximum context,prompt is too long,prompt too long,"
        "input is too long,too many tokens,token limit,max tokens reached,max tokens exceeded,"
        "maximum number of tokens,input token count",
    ),
    Category(
        "rate_limit",
        "environment",
        "Back off with jitter, honour Retry-After, and lower the concurrency or raise the quota.",
        "rate limit,ratelimit,too many requests,quota exceeded for,api quota,quota limit,"
        "throttl,resource exhausted,overloaded",
        ("429", "529"),
    ),
    Category(
        "refusal",
        "model",
        "State the legitimate purpose, leave out what trips the filter, or hand the task to a person.",
        "refusal,model refused,refused to answer,refused the request,content policy,content filter,content management,"
        "safety filter,safety system,usage polic,i can't,i cannot,i'm sorry,i am sorry,i'm unable,i am unable,i won't",
    ),
    Category(
        "unknown_model",
        "configuration",
        "Check the model's name, and that it is still offered to this account and region.",
        "model not found,model * not found,model * does not exist,model * is not found,not found error message model,"
        "is not found for api version,model identifier is invalid,unknown model,invalid model,no such model,"
        "provider not provided,decommissioned,end of its life,on demand throughput",
    ),
    Category(
        "step_limit",
        "model",
        "Look for a step that the agent repeats, tell it when to stop, or allow more steps.",
        "iteration limit,max iterations,maximum iterations,max steps,step limit,max turns,graph recursion",
    ),
    Category(
        "timeout",
        "timeout",
        "Split the work or raise the time limit, and retry only steps that are safe to repeat.",
        "timeout,time out ,timed out,timedout,etimedout,deadline exceeded,time limit,took too long",
        ("408", "504", "124"),
    ),
    Category(
        "memory",
        "environment",
        "Stream or batch large inputs, free what is no longer needed, or raise the memory limit.",
        "out of memory,memory error,memory limit,oom ,oomkill,cannot allocate,unable to allocate,bad alloc,"
        "heap space,heap limit,enomem,overhead limit",
        ("137",),
    ),
    Category(
        "permission",
        "configuration",
        "Check that the credentials are current and grant this action; retrying will not help.",
        "permission,access denied,access is denied,unauthori,unauthenticated,forbidden,not authori,not permitted,"
        "authentication,api key,credentials,token expired,expired token,eacces,eperm,security exception",
        ("401", "403", "126"),
    ),
    Category(
        "tool_misuse",
        "model",
        "Call only the listed tools, with the arguments that their schemas require; show the model an example call.",
        "unknown tool,no such tool,invalid tool,tool not found,tool * not found,not a valid tool,tool argument,"
        "tool input,arguments for tool,unknown function,function name,matching function,wrong number of,"
        "required parameter,optional parameter,unexpected parameter,for parameter",
    ),
    Category(
        "network",
        "environment",
        "Retry with backoff, and check the service's health, DNS, proxy and certificates.",
        "connection,connect error,connect exception,could not connect,failed to connect,unable to connect,network,"
        "socket,dns ,econn,enotfound,epipe,eai again,getaddrinfo,name resolution,service not known,unknown host,"
        "unreachable,no route,broken pipe,ssl ,tls ,certificate,bad gateway,service unavailable,fetch failed,"
        "failed to fetch,internal server error",
        ("500", "502", "503"),
    ),
    Category(
        "parsing",
        "product_bug",
        "Ask for a strict format, check the text before using it, and retry with the parser's message.",
        "parse,parsing,syntax,decod,unexpected token,unexpected end,unexpected character,malformed,invalid json,"
        "not valid json,unterminated,expecting value,deserializ,unmarshal,number format,specified format",
    ),
    Category(
        "setup",
        "configuration",
        "Install the missing dependency or supply the missing setting, and pin it.",
        "no module named,module not found,import error,cannot find module,class not found,no class def,"
        "command not found,environment variable,not configured,improperly configured,configuration error,"
        "missing configuration,invalid configuration,not installed",
        ("127",),
    ),
    Category(
        "disk",
        "environment",
        "Free disk space or file handles, and clean up after each run.",
        "no space left,disk full,disk quota,enospc,too many open files,emfile,read only file system",
    ),
    Category(
        "test_code",
        "test_bug",
        "Repair the test: its fixture, selector or mock no longer fits the product.",
        "fixture,failed on setup,failed on teardown,error at setup,error at teardown,error collecting,"
        "collection failure,before each,before all,after each,after all,no such element exception,stale element,"
        "strict mode violation,unnecessary stubbing,no runnable methods",
    ),
    Category(
        "assertion",
        "product_bug",
        "Compare the expected and the actual result, starting from the first revision that fails.",
        "assert,comparison failure,expected * but,expect ",
    ),
    Category(
        "crash",
        "product_bug",
        "Reproduce it from an example, and handle the missing or unexpected value where it is raised.",
        "typeerror,keyerror,indexerror,attributeerror,nameerror,referenceerror,rangeerror,zero division,"
        "recursionerror,null reference,concurrent map,unbound local,"
        "null pointer,class cast,out of bounds,out of range,stack overflow,"
        "arithmetic exception,unsupported operation,not implemented,has no attribute,segmentation fault,panic",
        ("134", "139"),
    ),
    Category(
        "validation",
        "product_bug",
        "Check inputs and outputs against their schema, and retry with the validator's message.",
        "validation,invalid,not valid,not a valid,schema,value error,illegal,field required,is required,"
        "missing required,must be,unprocessable,mismatch,unknown expression,unknown identifier,"
        "unknown column,no such column",
        ("422",),
    ),
    Category(
        "not_found",
        "unknown",
        "Check that the file or resource exists before using it, and where its name came from.",
        "not found,no such file,does not exist,enoent",
        ("404", "410"),
    ),
    Category(
        "bad_request",
        "unknown",
        "The service refused the request as it was sent. Its message says why; retrying will not help.",
        "bad request",
        ("400", "413"),
    ),
    Category(
        "cancelled",
        "unknown",
        "Find who cancels it: a time limit further up, a caller that went away, or a shutdown.",
        "cancelled error,context canceled,abort error,operation canceled,task canceled",
    ),
)
OTHER = Category("other", "unknown", "Read the examples, and add a category for them to the policy.")

_BY_NAME = {category.name: category for category in (*BUILT_IN, OTHER)}
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[_.-]")
_RANK_OF_CODE = {code: rank for rank, category in enumerate(BUILT_IN) for code in category.codes}
# Phrases by their first three letters, so that a message is compared with a handful of them.
_PHRASES: dict[str, list[tuple[int, str]]] = {}
for _rank, _category in enumerate(BUILT_IN):
    for _phrase in _category.phrases.split(","):
        _PHRASES.setdefault(_phrase[:3].partition(" ")[0], []).append((_rank, f" {_phrase}"))


class _Type(NamedTuple):
    rank: int
    category: str
    narrower: tuple[str, ...]


_TYPES = {
    name: _Type(rank, category, narrower)
    for rank, (category, (names, narrower)) in enumerate(
        [*((it, (names, ())) for it, names in EXACT.items()), *BROAD.items()]
    )
    for name in names.split()
}


def categorise(words: tuple[str, ...], code: str = "") -> Category:
    """The built-in category of a wording: by a provider's error type, or else by its words and its status.

    >>> categorise(("RateLimitError", "slow", "down")).name
    'rate_limit'
    """
    types = [_TYPES[word] for word in words if word in _TYPES]
    if code == "429":
        types.append(_TYPES["RateLimitError"])
    if types and not (kind := min(types)).narrower:
        return _BY_NAME[kind.category]
    ranks = _ranks_of_phrases(words)
    if code in _RANK_OF_CODE:
        ranks.add(_RANK_OF_CODE[code])
    fitting = [BUILT_IN[rank] for rank in sorted(ranks)]
    if types:
        return next((it for it in fitting if it.name in kind.narrower), _BY_NAME[kind.category])
    return fitting[0] if fitting else OTHER


def is_error_type(name: str) -> bool:
    return name in _TYPES


def _ranks_of_phrases(words: tuple[str, ...]) -> set[int]:
    """A name such as KeyError is read both as two words and as one."""
    plain = " ".join([*map(_in_parts, words), *[word for word in words if word.endswith("Error")]]).lower()
    padded = f" {plain} "
    return {rank for word in plain.split() for rank, phrase in _PHRASES.get(word[:3], ()) if phrase in padded}


@lru_cache(maxsize=8192)
def _in_parts(word: str) -> str:
    return _WORD_BREAK.sub(" ", word)


def category_of(built_in: str, template: str, custom: Sequence[CustomCategory]) -> Category:
    """The first of the user's categories with a phrase in the template, else the built-in one with their changes."""
    if not custom:
        return _BY_NAME.get(built_in, OTHER)
    text = template.casefold()
    matches = [own for own in custom if any(phrase.casefold() in text for phrase in own.phrases)]
    matches += [own for own in custom if own.name == built_in]
    if not matches:
        return _BY_NAME.get(built_in, OTHER)
    own = matches[0]
    usual = _BY_NAME.get(own.name, OTHER)
    return Category(own.name, own.cause or usual.cause, own.mitigation or usual.mitigation)
