openapi: 3.1.0
info:
  title: lambda-limiter login API
  version: "1"
  description: >-
    Errors are RFC 9457 problem documents. Replies that the exact limits have counted also carry
    RateLimit and RateLimit-Policy.
  license: { name: MIT, identifier: MIT }
servers:
  - { url: "http://127.0.0.1:3000", description: npm start }
  - url: https://{apiId}.execute-api.{region}.amazonaws.com/prod
    description: The stack's Url output
    variables: { apiId: { default: abc123 }, region: { default: us-east-1 } }

paths:
  /:
    get:
      operationId: page
      summary: The sign-in page
      responses:
        "200": { description: The page, content: { text/html: { schema: { type: string } } } }
        "429": { $ref: "#/components/responses/TooManyRequests" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /login:
    post:
      operationId: login
      summary: Trade a password for a session token
      parameters:
        - name: __Host-login-device
          in: cookie
          description: >-
            From an earlier sign-in or an unlock link, for the last five accounts. It gives the device a budget of
            failures of its own.
          schema: { type: string }
      requestBody:
        required: true
        description: At most 16 kB.
        content:
          application/json:
            schema:
              type: object
              required: [username, password]
              properties:
                username: { type: string, minLength: 1, maxLength: 320 }
                password: { type: string, minLength: 1, maxLength: 1024 }
                captcha: { type: string, description: "The widget's token, after a 429 whose reason is challenge." }
      responses:
        "200":
          description: Signed in
          headers:
            Set-Cookie: { $ref: "#/components/headers/DeviceCookie" }
          content:
            application/json:
              schema:
                type: object
                required: [token, expiresIn, username]
                properties:
                  token: { type: string, description: A JWT for GET /me. }
                  expiresIn: { type: integer, description: Seconds. }
                  username: { type: string, description: Normalised. }
        "400": { $ref: "#/components/responses/Problem", description: "A malformed request, which is no failure" }
        "401":
          description: A wrong password or an unknown user. The two cannot be told apart.
          headers:
            Cache-Control: { $ref: "#/components/headers/NoStore" }
            x-amzn-Remapped-WWW-Authenticate: { $ref: "#/components/headers/Challenge" }
          content:
            application/problem+json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Problem"
                  - type: object
                    properties:
                      attemptsRemaining: { type: integer, minimum: 0, description: Absent if no rule is enforced. }
                      retryAfterSeconds: { type: integer, minimum: 1, description: This failure began a lock. }
        "403":
          {
            $ref: "#/components/responses/Problem",
            description: "The right password of a disabled account, with the reason disabled",
          }
        "413": { $ref: "#/components/responses/TooLarge" }
        "429": { $ref: "#/components/responses/TooManyRequests" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /me:
    get:
      operationId: me
      summary: Who is signed in
      security: [{ session: [] }]
      responses:
        "200":
          description: The normalised username
          content:
            application/json:
              schema: { type: object, required: [username], properties: { username: { type: string } } }
        "401":
          description: A missing, forged or expired token, or one whose account has since been disabled, removed or given a new password
          headers:
            Cache-Control: { $ref: "#/components/headers/NoStore" }
            x-amzn-Remapped-WWW-Authenticate: { $ref: "#/components/headers/Challenge" }
          content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
        "429": { $ref: "#/components/responses/TooManyRequests" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /internal/whoami:
    get:
      operationId: whoami
      summary: Which service is calling, under that service's own quota
      security: [{ serviceKey: [] }]
      responses:
        "200":
          description: The service's name
          content:
            application/json:
              schema: { type: object, required: [service], properties: { service: { type: string } } }
        "403": { $ref: "#/components/responses/Problem", description: A missing or unknown API key }
        "429": { $ref: "#/components/responses/TooManyRequests" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /unlock-link:
    post:
      operationId: unlockLink
      summary: Mail the account's owner a link that makes a browser a trusted device
      description: >-
        Served only with the setting mailFrom. The link is the page's URL with #unlock= and a token, and lasts an
        hour. An account gets at most 3 mails an hour, counted afresh after a revocation, and an address may ask 10 times an hour.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [username]
              properties: { username: { type: string, minLength: 1, maxLength: 320 } }
      responses:
        "202":
          description: The same for any name, whether or not a mail was sent. It always takes 1.5 s.
          content:
            application/json:
              schema:
                type: object
                required: [detail, limit, windowSeconds]
                properties:
                  detail: { type: string }
                  limit: { type: integer, description: The most mails that any account gets in the window. }
                  windowSeconds: { type: integer }
        "400": { $ref: "#/components/responses/Problem", description: A malformed request }
        "413": { $ref: "#/components/responses/TooLarge" }
        "429": { $ref: "#/components/responses/TooManyRequests" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /unlock:
    post:
      operationId: unlock
      summary: Trade a link's token for the device cookie
      description: Served only with the setting mailFrom. It signs nobody in, lifts no lock, takes no trust away, and can be repeated.
      requestBody:
        required: true
        content:
          application/json:
            schema: { type: object, required: [token], properties: { token: { type: string, maxLength: 4000 } } }
      responses:
        "200":
          description: The link works, and a browser that keeps the cookie is trusted for its account
          headers:
            Set-Cookie: { $ref: "#/components/headers/DeviceCookie" }
          content:
            application/json:
              schema:
                type: object
                description: Empty for a link in format version 2, which names no account and cannot be checked.
                properties:
                  username: { type: string }
                  wasTrusted: { type: boolean, description: The request came with a cookie that works for it. }
        "400":
          $ref: "#/components/responses/Problem"
          description: >-
            The reason is invalid for a link that is forged, cut short or expired. It is void for one that is revoked
            or used up, or whose account is disabled or gone.
        "413": { $ref: "#/components/responses/TooLarge" }
        "429":
          $ref: "#/components/responses/TooManyRequests"
          description: The reason is locked for a link that has had too many wrong passwords. It works again after the wait.
        "503": { $ref: "#/components/responses/Unavailable" }

components:
  securitySchemes:
    session: { type: http, scheme: bearer, bearerFormat: JWT }
    serviceKey: { type: apiKey, in: header, name: x-api-key }

  headers:
    NoStore: { required: true, schema: { const: no-store } }
    Challenge:
      required: true
      description: WWW-Authenticate, as a REST API renames it. Under npm start it is sent under both names.
      schema: { type: string, pattern: "^Bearer " }
    DeviceCookie: { required: true, schema: { type: string, pattern: "^__Host-login-device=" } }
    RetryAfter: { required: true, description: Whole seconds., schema: { type: string, pattern: '^[1-9]\d*$' } }

  schemas:
    Problem:
      type: object
      required: [type, title, status, detail]
      properties:
        type: { type: string }
        title: { type: string }
        status: { type: integer }
        detail: { type: string }
        reason: { type: string }
    Refusal:
      allOf:
        - $ref: "#/components/schemas/Problem"
        - type: object
          required: [reason, retryAfterSeconds]
          properties:
            reason: { enum: [locked, busy, rate, challenge, denied] }
            retryAfterSeconds: { type: integer, minimum: 1, description: The same as Retry-After. }
            banned:
              const: true
              description: With the reason denied, a ban that ends when the wait does. Absent for the deny list, which has no end.
            siteWide:
              const: true
              description: The rule that refused counts the whole site, so this says nothing about the account or the address.

  responses:
    Problem:
      description: An error
      headers:
        Cache-Control: { $ref: "#/components/headers/NoStore" }
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
    TooLarge:
      description: A body over 10 MB. This is API Gateway's own reply, which a stack cannot change.
    TooManyRequests:
      description: Refused for now. WAF cannot name the problem media type, so its 429 is application/json.
      headers:
        Cache-Control: { $ref: "#/components/headers/NoStore" }
        Retry-After: { $ref: "#/components/headers/RetryAfter" }
      content:
        application/problem+json: { schema: { $ref: "#/components/schemas/Refusal" } }
        application/json: { schema: { $ref: "#/components/schemas/Refusal" } }
    Unavailable:
      description: A dependency is down
      headers:
        Cache-Control: { $ref: "#/components/headers/NoStore" }
        Retry-After: { $ref: "#/components/headers/RetryAfter" }
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
