"""The error types and codes that the SDKs of OpenAI, Anthropic, Google, Bedrock and LiteLLM define, by category.

A type outranks the words of its message: Bedrock's throttle says "too many tokens".
"""

# These say what went wrong. Where an error has several, as when LiteLLM wraps another's, the first listed wins.
EXACT = {
    "billing": "insufficient_quota billing_error billing_hard_limit_reached billing_not_active PaymentRequiredError "
    "BudgetExceededError budget_exceeded BILLING_DISABLED contract_spend_limit_reached enforced_spend_limit_reached",
    "context_length": "ContextWindowExceededError context_length_exceeded LengthFinishReasonError ContentTooLargeError "
    "request_too_large string_above_max_length",
    "refusal": "ContentPolicyViolationError ContentFilterFinishReasonError content_policy_violation content_filter "
    "GuardrailRaisedException BlockedPiiEntityError BlockedPromptException PROHIBITED_CONTENT",
    "rate_limit": "ThrottlingException throttlingException TooManyRequestsException ServiceQuotaExceededException "
    "rate_limit_error rate_limit_exceeded overloaded_error OverloadedError ResourceExhausted RESOURCE_EXHAUSTED "
    "TooManyRequests",
    "unknown_model": "model_not_found DeploymentNotFound LiteLLMUnknownProvider ModelNotMappedError",
    "timeout": "APITimeoutError RequestTimeoutError GatewayTimeoutError timeout_error ModelTimeoutException "
    "DeadlineExceeded DEADLINE_EXCEEDED GatewayTimeout",
    "permission": "authentication_error permission_error invalid_api_key API_KEY_INVALID AccessDeniedException "
    "UnrecognizedClientException ExpiredTokenException NoCredentialsError CredentialsError DefaultCredentialsError "
    "Unauthenticated UNAUTHENTICATED",
    "network": "ModelNotReadyException",
    "tool_misuse": "UnknownFunctionCallArgumentError MALFORMED_FUNCTION_CALL",
    "validation": "JSONSchemaValidationError",
    "bad_request": "UnsupportedParamsError",
}

# These cover several faults. Each stands, unless its message's words are of one of the categories beside it.
_OF_ANY_CALL = ("billing", "context_length", "refusal", "unknown_model", "rate_limit", "permission")
BROAD = {
    "rate_limit": ("RateLimitError", ("billing",)),
    "permission": ("AuthenticationError PermissionDeniedError PermissionDenied PERMISSION_DENIED", ("billing",)),
    "not_found": ("NotFoundError not_found_error NotFound NOT_FOUND ResourceNotFoundException", ("unknown_model",)),
    "bad_request": (
        "BadRequestError InvalidRequestError invalid_request_error UnprocessableEntityError ValidationException "
        "validationException BadRequest InvalidArgument INVALID_ARGUMENT FailedPrecondition FAILED_PRECONDITION",
        _OF_ANY_CALL,
    ),
    "network": (
        "APIConnectionError InternalServerError ServiceUnavailableError BadGatewayError api_error server_error "
        "InternalServerException ServiceUnavailableException ModelStreamErrorException ServiceUnavailable UNAVAILABLE",
        (*_OF_ANY_CALL, "timeout"),
    ),
    # A test's assertion may quote any error.
    "assertion": ("AssertionError AssertionFailedError ComparisonFailure", ("timeout",)),
}
