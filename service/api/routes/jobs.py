"""The routes for jobs."""

from fastapi import APIRouter, Request, Response

from ridgeline.schemas.resources import Job
from service.api.body.upload import JSON
from service.api.context import AppServices, context_of
from service.api.routes.parameters import JobId
from service.operations import jobs

router = APIRouter(prefix="/jobs", tags=["Jobs"])


@router.get("/{job_id}", response_model=Job)
def read_job(job_id: JobId, services: AppServices) -> Response:
    """A job's progress, and at the end its result or error."""
    return Response(jobs.read(services, job_id), media_type=JSON)


@router.delete("/{job_id}", response_model=Job)
def cancel_job(job_id: JobId, request: Request, services: AppServices) -> Response:
    """Stop a job. One that has already ended stays as it is."""
    reply = jobs.cancel(services, job_id)
    context_of(request).wake_jobs()
    return Response(reply, media_type=JSON)
