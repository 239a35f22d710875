import * as webccl from "../../../www/pkg/node.js";
import { obey } from "./puppet.js";

await obey(webccl, process.env.WEBCCL_URL, "Node");
