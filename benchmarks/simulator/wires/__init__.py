"""One module for each wire format. All offer the same names:

NAME, BILLS_REFUSALS, ERROR_IN_200
read(request, body)        the call that a request makes
reply(call, answer)        the body and headers of a 200
error(rejection)           the status, body and headers of anything else
quota_tokens(call, usage)  the tokens that count at admission, and those that count as they are produced
limit_headers(buckets)     the rate-limit headers
"""
