"""The routes of the web pages. They call the same operations as the API."""

from fastapi import APIRouter

from service.api.pages import fitting, models, predicting, sign_in

router = APIRouter()
for part in (fitting, models, predicting, sign_in):
    router.include_router(part.router)
