"""The route by which a tenant reads the secrets that sign its callbacks."""

import base64

from fastapi import APIRouter, Response

from qprune.api.dependencies import Service, Tenant
from qprune.api.errors.problems import ProblemError, documented
from qprune.api.schemas import CallbackSecrets
from qprune.callbacks import signing_keys

router = APIRouter(tags=["service"])


@router.get("/callback-secrets", responses=documented("not-found"))
def get_callback_secrets(service: Service, tenant: Tenant, response: Response) -> CallbackSecrets:
    """The secrets that sign this tenant's callbacks, and no other tenant's."""
    keys = signing_keys(service.settings, tenant)
    if keys and not service.settings.api_keys:
        raise ProblemError(
            "not-found",
            "A server without API keys signs with QPRUNE_WEBHOOK_SECRET itself, and shows it to "
            "nobody. Ask the operator for it.",
        )
    response.headers["Cache-Control"] = "no-store"
    return CallbackSecrets(secrets=[f"whsec_{base64.b64encode(key).decode()}" for key in keys])
